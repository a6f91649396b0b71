"""The names of methods as clinicians see them. Files and commands keep the methods' own names."""

import re

from uncomb.models.restoration.registry import REGISTRY

_METHOD = re.compile(rf"(?<![\w.-])({'|'.join(REGISTRY)})(?![\w.-])")


def in_plain_words(text: str) -> str:
    """Returns a caption or a badge's text with each method under its plain name. Model files keep theirs."""
    plain = _METHOD.sub(lambda method: REGISTRY[method[0]].title, text)
    return plain.replace("Restored by ", "Method: ").replace(", restored by ", ": ")
