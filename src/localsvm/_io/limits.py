"""The stated limits. They lie well above real use, and turn a wrong file into a quick refusal."""

MAX_COLUMNS = 100_000
MAX_SPARSE_INDEX = 100_000_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 64_000_000
