"""The topics in the summary of `partita fit`, as text or as JSON."""

from dataclasses import asdict
from typing import Any

from partita.interpretation.topics import Topic
from partita.terminal.console import print_table

_MAX_TEXT_LENGTH = 100


def print_topics(levels: dict[int, list[Topic]]) -> None:
    """Print a table for each level, with the keywords and one representative text of each topic."""
    for index, (level, topics) in enumerate(levels.items()):
        total = sum(topic.size for topic in topics)
        rows = [
            (
                topic.format_clusters(),
                f"{topic.size:,} ({topic.size / total:.1%})",
                "\n".join(
                    [
                        topic.format_keywords(),
                        *(f'  "{text}"' for text in topic.format_texts(_MAX_TEXT_LENGTH)[:1]),
                    ]
                ),
            )
            for topic in topics
        ]
        if index:
            print(f"\nCoarser level: {level} topics")
        header = [f"Cluster{'s' * bool(index)}", "Rows", "Keywords and a representative text"]
        print_table(header, rows, text_columns=3)


def topics_to_json(levels: dict[int, list[Topic]]) -> list[dict[str, Any]]:
    return [
        {"level": level, "topics": list(map(asdict, topics))} for level, topics in levels.items()
    ]
