"""Recognise what a path holds: class folders, an `.npz`, IDX files or single pictures."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tfparity.data import pictures
from tfparity.data.arrays import array_images, labelled_arrays
from tfparity.data.pixels import Images, LabelledImages
from tfparity.data.split_folders import TEST_WORDS, TRAIN_WORDS, find_parts, named
from tfparity.data.stored import StoredArray, open_idx, open_npy, open_npz
from tfparity.data.wording import Note, listed
from tfparity.errors import InputError

IDX_IMAGES = re.compile(r"images[-._]idx[34]", re.IGNORECASE)
# The names of the images and of the labels in an archive, in lower case.
NPZ_NAMES = [
    ("x", "y"), ("images", "labels"), ("image", "label"), ("data", "labels"), ("data", "target"),
    ("arr_0", "arr_1"),
]  # fmt: skip

type Reader = Callable[[], LabelledImages]


class Readers(NamedTuple):
    train: Reader
    test: Reader | None

    @property
    def for_testing(self) -> Reader:
        return self.test or self.train


def find_readers(
    path: Path, names: list[str] | None, note: Note, classes: Sequence[str] = ()
) -> Readers:
    """`names`, if known, are those of the labels 0, 1, 2 and so on, and `classes` a run's."""
    if path.is_dir():
        if idx_files := [file for file in sorted(path.iterdir()) if _is_idx_images(file)]:
            readers = {file.name: partial(_read_idx, file, names, note) for file in idx_files}
            return _choose(readers, path, note)
        parts = find_parts(path, classes, note)
        read = pictures.read_class_folders
        return _choose(
            {name: partial(read, part, note) for name, part in parts.items()}, path, note
        )
    if path.suffix.lower() == ".npz":
        return _npz_readers(path, note)
    if _is_idx_images(path):
        return Readers(partial(_read_idx, path, names, note), None)
    raise InputError(
        f"{path} is not image data. Give a folder with one subfolder for each class, an .npz, or "
        "IDX files named like train-images-idx3-ubyte"
    )


def _is_idx_images(path: Path) -> bool:
    return (
        bool(IDX_IMAGES.search(path.name)) and not pictures.is_hidden(path.name) and path.is_file()
    )


def _choose(readers: Mapping[str, Reader], path: Path, note: Note) -> Readers:
    """Tell the training part from the test part by the words in their names."""
    readers = {name: read for name, read in readers.items() if f"{name}.gz" not in readers}
    if len(readers) == 1:
        return Readers(next(iter(readers.values())), None)

    train = named(readers, TRAIN_WORDS)
    test = [name for name in named(readers, TEST_WORDS) if name not in train][:1]
    if len(train) != 1:
        raise InputError(
            f"{path} holds {listed(list(readers))}; exactly one must have 'train' in its name"
        )
    if unused := [name for name in readers if name not in train + test]:
        note(f"{path}: did not use {listed(unused)}")
    return Readers(readers[train[0]], readers[test[0]] if test else None)


def _read_idx(images: Path, names: list[str] | None, note: Note) -> LabelledImages:
    name = re.sub(r"(?i)images(.idx)\d", r"labels\g<1>1", images.name).removesuffix(".gz")
    for labels in (images.with_name(f"{name}.gz"), images.with_name(name)):
        if labels.exists():
            return labelled_arrays(open_idx(images), open_idx(labels), names, note)
    raise InputError(f"{images} has no labels: {name} is not beside it")


def _npz_readers(path: Path, note: Note) -> Readers:
    arrays = {name.lower(): array for name, array in open_npz(path).items()}
    names = None
    if stored := arrays.get("class_names"):
        names = [
            n.decode(errors="replace") if isinstance(n, bytes) else str(n)
            for n in stored.whole().flat
        ]
        if len(set(names)) < len(names):
            raise InputError(f"{stored.name} names a class twice")
    spellings = [
        (form, word) for word in TRAIN_WORDS + TEST_WORDS for form in ("{0}_{1}", "{1}_{0}")
    ]
    readers: dict[str, Reader] = {}
    for form, word in [("{0}", ""), *spellings]:
        for stems in NPZ_NAMES:
            images, labels = (form.format(stem, word) for stem in stems)
            if images in arrays and labels in arrays:
                read = partial(labelled_arrays, arrays[images], arrays[labels], names, note)
                readers.setdefault(word or "train", read)
    if not readers:
        raise InputError(
            f"{path} holds {listed(list(arrays)) or 'no arrays'}; it needs 'images' and 'labels', "
            "'x' and 'y', or 'x_train' and 'y_train'"
        )
    return _choose(readers, path, note)


def unlabelled_images(paths: Sequence[Path], note: Note) -> Iterator[tuple[list[str], Images]]:
    """Images to predict on, in the order given, with a name for each."""
    for are_arrays, group in groupby(paths, _holds_arrays):
        if are_arrays:
            for path in group:
                images = array_images(_image_array(path), note)
                yield [f"{path}[{row}]" for row in range(images.count)], images
        else:
            files = [file for path in group for file in _pictures_at(path, note)]
            yield files, pictures.picture_files(files, Path(files[0]).parent)


def _holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") or _is_idx_images(path)


def _pictures_at(path: Path, note: Note) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    skipped: list[str] = []
    if not (files := pictures.find_pictures(path, skipped)):
        raise InputError(f"{path} holds no PNG or JPEG file")
    pictures.note_skipped(skipped, path, note)
    return files


def _image_array(path: Path) -> StoredArray:
    if path.suffix.lower() == ".npy":
        return open_npy(path)
    if path.suffix.lower() != ".npz":
        return open_idx(path)
    arrays = {name.lower(): array for name, array in open_npz(path).items()}
    for stem, _ in NPZ_NAMES:
        for name in (stem, f"{stem}_test", f"test_{stem}"):
            if name in arrays:
                return arrays[name]
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    raise InputError(
        f"{path} holds {listed(list(arrays)) or 'no arrays'}; name the images 'images', 'x' or "
        "'x_test'"
    )
