"""Generated texts on three topics."""

import numpy as np

TOPIC_WORDS = [
    "printer ink toner paper cartridge scanner driver tray jam page copy laser duplex spooler "
    "nozzle fax drum roller smudge queue",
    "parcel courier delivery tracking shipment warehouse customs postage mailbox freight van "
    "dispatch carrier depot pallet transit crate stamp route cargo",
    "soup pasta salad dessert waiter menu kitchen chef sauce bread cheese wine dinner lunch "
    "spicy grill steak noodle garlic bakery",
]


def make_texts(count=180):
    """Return sentences of five to nine topical words, and the index of each one's topic."""
    rng, topics = np.random.default_rng(0), np.arange(count) % len(TOPIC_WORDS)
    rows = [rng.choice(TOPIC_WORDS[topic].split(), rng.integers(5, 10)) for topic in topics]
    return [f"The {first}, and {' '.join(others)}." for first, *others in rows], topics
