"""Everything that a camera says about its own features, as plain data."""

from dataclasses import asdict

from uncomb.drivers.genicam.link import Link, brief

# GenApi's EInterfaceType. The others are categories, ports, raw registers and the entries of enumerations.
_TYPES = {2: "integer", 3: "boolean", 4: "command", 5: "float", 6: "string", 9: "enumeration"}


def list_features(link: Link) -> dict[str, dict[str, object]]:
    """Returns each feature's type, access, value and limits, by name. It sets and executes nothing."""
    found = sorted(link.feature_types().items())
    return {name: _describe(link, name, _TYPES[code]) for name, code in found if code in _TYPES}


def _describe(link: Link, name: str, kind: str) -> dict[str, object]:
    entry: dict[str, object] = {"type": kind}
    failures: tuple[type[Exception], ...] = (*link.errors, UnicodeError)
    try:
        entry |= {"readable": link.readable(name), "writable": link.writable(name)}
        if entry["readable"] and kind != "command":
            entry["value"] = link.get(name)
            if kind == "enumeration":
                entry["options"] = link.options(name)
            elif kind in ("integer", "float"):
                entry["limits"] = asdict(link.span(name))
    except failures as error:
        entry["error"] = brief(error)
    return entry
