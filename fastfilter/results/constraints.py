"""Names, terms and expressions such as "a - b", as linear combinations of the coefficients."""

import itertools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from formulaic.errors import FormulaicError
lazy from formulaic.utils.constraints import LinearConstraints

from ..data.schema import Schema, listing
from ..data.validation import is_number
from ..runtime.extras import require


def _parse(text: str, places: dict[str, int], d: int) -> list[tuple[str, NDArray]]:
    """Each combination between commas, with what it is set equal to as a last entry."""
    require("formulaic", "formula")
    # formulaic is given plain names, because the user's may hold any sign.
    names = sorted(places, key=len, reverse=True)
    bare = "|".join(re.escape(name) for name in names if name and not is_number(name))
    pattern = re.compile(rf"`([^`]*)`|(?<![\w.])({bare or '(?!)'})(?![\w.\[(])|(,)")
    cuts = [-1, *(match.start() for match in pattern.finditer(text) if match[3]), len(text)]
    found = []
    for part in (text[start + 1 : end].strip() for start, end in itertools.pairwise(cuts)):
        try:
            plain = pattern.sub(lambda match: f"_b{places[match[1] or match[2]]}_", part)
            read = LinearConstraints.from_spec(plain, [f"_b{j}_" for j in range(d + 1)])
            (line,), (value,) = read.constraint_matrix, read.constraint_values
        except KeyError as error:
            raise ValueError(
                f"the fit has no term {error}; it has {listing(list(places))}"
            ) from None
        except (ArithmeticError, FormulaicError, RuntimeError, SyntaxError, ValueError) as error:
            raise ValueError(f"{part!r} is not a linear combination of terms: {error}") from None
        if not line.any():
            raise ValueError(f"{part!r} has no term of the fit in it")
        found.append((part, np.append(line, value)))
    return found


def read_constraints(given: Any, schema: Schema, d: int) -> tuple[list[str], NDArray, NDArray]:
    """A name for each, its weights on the intercept and the slopes, and the value it is tested at."""
    names = ("intercept", *schema.column_names(d))
    places = dict.fromkeys(("intercept", "Intercept"), 0) if schema.fit_intercept else {}
    places |= {name: j for j, name in enumerate(names) if j}
    known = {
        each.name: [j + 1 for j in each.columns] for each in (*schema.variables, *schema.terms)
    }
    known |= {name: [j] for name, j in places.items()}
    single = isinstance(given, str) or not hasattr(given, "__iter__") or str(given) in known
    found: list[tuple[str, NDArray]] = []
    for term in [given] if single else given:
        if str(term) in known:
            found += [(names[j], np.eye(1, d + 2, j)[0]) for j in known[str(term)]]
        elif isinstance(term, str):
            found += _parse(term, places, d)
        elif str(term).isdecimal() and term < d:
            found.append((names[term + 1], np.eye(1, d + 2, term + 1)[0]))
        else:
            raise ValueError(f"the fit has no term {term!r}; it has {listing(list(known))}")
    if not found:
        raise ValueError("name at least one term")
    lines = np.array([line for _, line in found])
    return [name for name, _ in found], lines[:, :-1], lines[:, -1]
