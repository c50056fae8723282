"""The sizes beyond which data is refused. docs/data.md lists them."""

GIB = 2**30

MOST_ROWS = 50_000_000
MOST_CLASSES = 10_000

MOST_IMAGE_BYTES = 64 * GIB  # of all decoded images together
MOST_PICTURE_PIXELS = 80_000_000  # of one image as it is stored
MOST_INPUT_PIXELS = 512 * 512  # of one image as a model takes it
LONGEST_DEFAULT_SIDE = 256
SHORTEST_CONVOLVED_SIDE = 18  # three 3x3 convolutions and two poolings leave one pixel

MOST_CSV_BYTES = GIB
MOST_COLUMNS = 2_000
MOST_VOCABULARY = 1_000  # of one column; rarer values are encoded like unseen ones
MOST_FEATURES = 50_000
