"""The built-in encoders. If two are the default for a column, the earlier one is used."""

from partita_core.component import Component
from partita_plugins.encoders.cyclic import Cyclic
from partita_plugins.encoders.date_time import Datetime
from partita_plugins.encoders.geographic import Geographic
from partita_plugins.encoders.multilabel import Multilabel
from partita_plugins.encoders.sentence import Sentence
from partita_plugins.encoders.sklearn_transformer import Transformer
from partita_plugins.encoders.tfidf import Tfidf
from partita_plugins.encoders.vector import Vector

COMPONENTS: list[type[Component]] = [
    Vector,
    Geographic,
    Datetime,
    Multilabel,
    Cyclic,
    Geographic,
    Datetime,
    Multilabel,
    Cyclic,
    Tfidf,
    Sentence,
    Transformer,
]
