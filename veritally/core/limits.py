"""A viewer's limit: by segment key, the codes of the values that they may see. An empty one limits nothing.

Spend is within a limit if, for every segment that the limit names, it has one of the values.
"""

Limit = dict[str, list[str]]


def within(limit: Limit, outer: Limit) -> bool:
    """Whether it shows nothing that `outer` hides."""
    return all(key in limit and set(limit[key]) <= set(codes) for key, codes in outer.items())


def combined(one: Limit, other: Limit) -> Limit:
    """Both together. Where no single limit says just that, it is `one`, since showing less is the safe mistake."""
    if within(one, other):
        return other
    if one.keys() == other.keys() and sum(one[key] != other[key] for key in one) == 1:
        return {key: sorted({*one[key], *other[key]}) for key in one}
    return one


def limit_text(limit: Limit) -> str:
    """As it is typed: `department=ENG, SALES; region=US`."""
    return "; ".join(f"{key}={', '.join(codes)}" for key, codes in sorted(limit.items()))


def role_text(role: str, limit: Limit) -> str:
    return f"{role}, limited to {limit_text(limit)}" if limit else str(role)
