"""The public data sets of the recipes: where they are looked for, and how they are fetched."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from tfparity.data.wording import Note
from tfparity.errors import InputError

DEBIAN = Path("/usr/share/datasets")


@dataclass(frozen=True)
class DataSet:
    name: str
    title: str
    address: str
    checksums: dict[str, str | None]  # by file
    classes: list[str] | None = None
    label: str | None = None  # of a table


# fmt: off
DATA_SETS = {data_set.name: data_set for data_set in [
    DataSet(
        "mnist", "MNIST", "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz":
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz":
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz":
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz":
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
        classes=list("0123456789"),
    ),
    DataSet(
        "fashion-mnist", "Fashion-MNIST",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz":
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "train-labels-idx1-ubyte.gz":
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "t10k-images-idx3-ubyte.gz":
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "t10k-labels-idx1-ubyte.gz":
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        },
        classes=[
            "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker",
            "Bag", "Ankle boot",
        ],
    ),
    # No checksums are published for these two files.
    DataSet(
        "titanic", "Titanic", "https://storage.googleapis.com/tf-datasets/titanic/",
        {"train.csv": None, "eval.csv": None}, label="survived",
    ),
]}
# fmt: on


def cache_folder(data_set: DataSet) -> Path:
    return user_cache_path("tfparity") / data_set.name


def find_folder(data_set: DataSet) -> Path | None:
    """The first place that has all the files, packed or not. It downloads nothing."""
    roots = [Path(own).expanduser()] if (own := os.environ.get("TFPARITY_DATA")) else []
    folders = [root / data_set.name for root in [*roots, DEBIAN]]
    for folder in [*folders, cache_folder(data_set)]:
        files = [folder / name for name in data_set.checksums]
        if all(file.exists() or Path(str(file).removesuffix(".gz")).exists() for file in files):
            return folder
    return None


def locate(data_set: DataSet, note: Note) -> Path:
    return find_folder(data_set) or download(data_set, note)


def download(data_set: DataSet, note: Note) -> Path:
    import pooch

    address = data_set.address
    if mirror := os.environ.get("TFPARITY_MIRROR"):
        address = f"{mirror.rstrip('/')}/{data_set.name}/"
    folder = cache_folder(data_set)
    note(f"downloading {data_set.title} from {address} to {folder}")
    pooch.get_logger().setLevel("WARNING")
    try:
        for name, checksum in data_set.checksums.items():
            pooch.retrieve(address + name, checksum, name, folder)
    except (OSError, ValueError) as error:  # ValueError is a wrong checksum
        raise InputError(
            f"{data_set.title} is not on this machine, and the download failed. Put "
            f"{', '.join(data_set.checksums)} from {address} into {folder}, or into "
            f"$TFPARITY_DATA/{data_set.name}.\nThe download's error: {error}"
        ) from None
    return folder
