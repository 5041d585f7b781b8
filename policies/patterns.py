"""The patterns by which a config names models, clients and templates."""


def matches(pattern: str, name: str) -> bool:
    """`*` stands for any text; every other character, for itself. Takes linear time on any input."""
    if pattern in ("*", name):
        return True
    if "*" not in pattern:
        return False
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(name) - len(last)
    if position > end or not (name.startswith(first) and name.endswith(last)):
        return False
    for piece in middle:
        position = name.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True
