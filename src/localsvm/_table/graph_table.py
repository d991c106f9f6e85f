"""A table's columns as the inputs of an ONNX graph, read as `Schema.read` reads them."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from localsvm._graph import Tensor, apply, apply_many, concat, look_up, where
from localsvm._table.cells import MISSING, UNSEEN
from localsvm._table.columns import Column
from localsvm._table.schema import Schema
from localsvm._table.text import fold, tidy
from localsvm._table.usual_values import UsualValues
from localsvm._typing import Floats
from localsvm.errors import InputError

#: The tensor of each column in use, (n_rows, 1), by name; or one matrix of all columns.
GraphInput = Mapping[str, Tensor] | Tensor
#: Each word adds less than this prime to a key, so that the sum stays exact in any runtime.
_PRIME = (1 << 40) - 87
#: A word's number is multiplied by that of its place. With 1, 2, 3, "a a b" would equal "b b a".
_PLACES = np.random.default_rng(1).integers(1, 1 << 22, 64)
#: ONNX Runtime splits only at plain spaces, unless it is given a delimiter. Each costs time, so
#: these are the common ones: of layout, no-break, thin and ideographic.
_OTHER_SPACES = "\t\n\r\u00a0\u202f\u2009\u3000"


class GraphTable:
    def __init__(self, schema: Schema, X: GraphInput) -> None:
        self._schema, self.X = schema, X
        if isinstance(X, Tensor) and any(each.holds_words for each in self._used):
            raise InputError("Categories must come straight from the table, and not a matrix.")

    def numbers(self, names: Sequence[str]) -> Tensor:
        """(n_rows, len(names)) Finite, or NaN."""
        if isinstance(self.X, Tensor):
            values = self.X[..., [self._schema[name].position for name in names]]
        else:
            values = concat([self.X[name] for name in names])
        usual = [self._schema.usual.get(name, UsualValues()) for name in names]
        lowest, highest = np.transpose([(each.lowest, each.highest) for each in usual])
        return where(np.isinf(values), values.clip(lowest, highest), values)

    def codes(self, name: str) -> Tensor:
        """(n_rows,) A category's position, MISSING or UNSEEN. Spacing and case are ignored."""
        categories = self._schema[name].categories
        found = self._any_case.codes(name, categories)
        if len({*map(fold, ("", *categories))}) > len(categories):
            return found
        # Some differ only in case, or in a whole number's ".0", which must then decide.
        exact = self._same_case.codes(name, categories)
        return where(exact == UNSEEN, found, exact)

    def values(self, name: str) -> Tensor:
        """(n_rows,) A column's numbers, or its codes as numbers."""
        if self._schema[name].kind == "category":
            return self.codes(name).astype(np.float64)
        return self.numbers([name]).reshape(-1)

    def weigh_unknown_cells(self, weights: Floats) -> Any:
        """As `Schema.weigh_unknown_cells`."""
        schema, numbers, total = self._schema, list[str](), 0.0
        for name, usual in schema.usual.items():
            column = schema[name]
            if name in schema.left_out:
                continue
            if column.kind != "category":
                numbers += [] if usual.had_gaps else [name]
                continue
            by_code = np.zeros(len(column.categories) + 2)
            by_code[[MISSING, UNSEEN]] = not usual.had_gaps, not column.rare_share
            if by_code.any():
                total += apply("Gather", weights[column.position] * by_code, self.codes(name))
        if numbers:
            own = weights[[schema[name].position for name in numbers]]
            total += np.isnan(self.numbers(numbers)).astype(np.float64).dot(own)
        return total

    @property
    def _used(self) -> list[Column]:
        return [each for each in self._schema.columns if each.name not in self._schema.left_out]

    @cached_property
    def _any_case(self) -> "_Matcher":
        return _Matcher(self._used, self.X, fold)

    @cached_property
    def _same_case(self) -> "_Matcher":
        return _Matcher(self._used, self.X, tidy)


class _Matcher:
    """Gives the cells of all category columns a key, from their words once those are normalized."""

    def __init__(self, used: list[Column], X: GraphInput, normalize: Callable[[str], str]) -> None:
        assert not isinstance(X, Tensor)
        texts = sorted({"", *(text for column in used for text in column.categories)})
        self._normalize = normalize
        spellings = [each for text in texts for each in self._spell(text)]
        self._word_numbers = _number_words(spellings, ignores_case=normalize is fold)
        names = [column.name for column in used if column.kind == "category"]
        cells = concat([X[name] for name in names], axis=0).reshape(-1)
        keys = look_up(cells, texts, map(self._key_of, texts), -1)
        # ONNX can split a text, but not trim it. That is slow, so only unknown ones are split.
        unknown = apply("NonZero", keys < 0, dtype=np.int64).reshape(-1)
        keys = apply("ScatterElements", keys, unknown, self._export_keys(cells[unknown]))
        sizes = apply("Expand", X[names[0]].n_rows, [len(names)])
        parts = apply_many("Split", [np.int64] * len(names), keys, sizes)
        self._keys = dict(zip(names, parts, strict=True))

    def codes(self, name: str, categories: Sequence[str]) -> Tensor:
        """(n_rows,) UNSEEN too for a key that several categories share."""
        codes: dict[int, int] = {}
        for code, text in [(MISSING, ""), *enumerate(categories)]:
            for key in sorted({*map(self._key_of, self._spell(text))}):
                codes[key] = UNSEEN if key in codes else code
        return look_up(self._keys[name], [*codes], codes.values(), UNSEEN)

    def _spell(self, text: str) -> list[str]:
        """A whole number with and without ".0". Beside other words, as in "Golf 2.0", it counts."""
        normal = self._normalize(text)
        return [each for each in (text, normal, f"{normal}.0") if self._normalize(each) == normal]

    def _key_of(self, text: str) -> int:
        return sum(
            self._word_numbers[word] * int(_PLACES[at % len(_PLACES)]) % _PRIME
            for at, word in enumerate(text.split(), 1)
        )

    def _export_keys(self, texts: Tensor) -> Any:
        """As `_key_of`. Each split adds an axis, which it fills up with empty words."""
        for space in _OTHER_SPACES:
            texts, _ = apply_many("StringSplit", [object, np.int64], texts, delimiter=space)
        words, _ = apply_many("StringSplit", [object, np.int64], texts)
        numbers = look_up(words, [*self._word_numbers], self._word_numbers.values(), 1)
        numbers = apply("Flatten", numbers, axis=1)
        at = apply("CumSum", (numbers > 0).astype(np.int64), 1)
        return (numbers * apply("Gather", _PLACES, at % len(_PLACES)) % _PRIME).sum(axis=1)


def _number_words(texts: list[str], *, ignores_case: bool) -> dict[str, int]:
    """A random number for each word of these texts, which its other spellings share."""

    def normalize(word: str) -> str:
        return tidy(word).casefold() if ignores_case else tidy(word)

    words = sorted({word for text in texts for word in text.split()})
    normal = sorted({normalize(word) for word in words})
    drawn = np.random.default_rng(0).integers(2, _PRIME, len(normal)).tolist()
    numbers = dict(zip(normal, drawn, strict=True))
    return {"": 0} | {
        spelling: numbers[normalize(word)]
        for word in words
        for cased in (word, word.lower(), word.upper(), word.title(), normalize(word))
        for spelling in (cased, unicodedata.normalize("NFD", cased))
        if normalize(spelling) == normalize(word)
    }
