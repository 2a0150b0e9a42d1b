"""The estimator's access to the keywords of its clusters."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from partita_core.errors import InputError
from partita_core.method import require_count


class TopicsMixin:
    """`get_keywords` of `NeuralClustering`."""

    def get_keywords(self: Any, count: int = 10, *, level: int | None = None) -> dict[Any, Any]:
        """Return the terms that distinguish each cluster's training texts from the others.

        The texts are those of an encoded text column, or of one beside a column of embeddings.
        A term that fewer than five distinct texts contain is never a keyword.

        Parameters
        ----------
        count : int, default=10
            The maximum number of terms per cluster. A model stores up to 100.
        level : int, optional
            Merge the most similar clusters until this many groups remain, and describe those.
            ``topic_levels_`` has the levels that the data support.

        Returns
        -------
        dict
            A list of terms, best first, for each cluster ID. With `level`, each key is the tuple
            of a group's cluster IDs.

        Raises
        ------
        InputError
            If the training data had no text column.

        Examples
        --------
        >>> import pandas as pd
        >>> import partita
        >>> texts = [f"Sweet apple pie number {i}" for i in range(20)]
        >>> texts += [f"Fast car engine number {i}" for i in range(20)]
        >>> frame = pd.DataFrame({"text": texts})
        >>> model = partita.NeuralClustering(2, random_state=0).fit(frame)
        >>> sorted(model.get_keywords().values())
        [['apple', 'pie', 'sweet'], ['car', 'engine', 'fast']]
        """
        check_is_fitted(self, "model_")
        require_count("count", count, 1)
        tree, ids = self.model_.topics, self.model_.cluster_ids
        if tree is None:
            raise InputError(
                "The model has no keywords, because its training data had no text column. Encode "
                "one, as in encoders={'review': 'tfidf'}, or include it beside its embeddings."
            )
        if level is None:
            return {
                cluster: tree.keywords[label][:count] for label, cluster in enumerate(ids.tolist())
            }
        require_count("level", level, 1)
        if level > len(ids):
            raise InputError(f"level={level} exceeds the model's {len(ids)} clusters.")
        return {
            tuple(ids[labels].tolist()): tree.keywords[node][:count]
            for node, labels in tree.cut(level).items()
        }

    @property
    def topic_levels_(self: Any) -> list[int]:
        """The supported values of `level` in `get_keywords`, ascending. Empty without texts."""
        tree = self.model_.topics
        return [*tree.levels, self.n_clusters_] if tree else []
