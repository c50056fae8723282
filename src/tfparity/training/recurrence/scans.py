"""Rebuild each loop of a fixed length around what really depends on the turn before.

The product of a recurrent layer's inputs is taken before the loop, for all turns at once. The
gradients of its kernels and of its inputs are taken after the loop in the same way. What is left
is compiled by XLA.
"""

from functools import partial

import tensorflow as tf

from tfparity.training.graphs import safe_ops
from tfparity.training.graphs.guards import is_unguarded_under_xla
from tfparity.training.graphs.replay import Rewrite, Values, rewritten
from tfparity.training.graphs.traced import Columns, Traced, vetted_kernel
from tfparity.training.recurrence.series import Series, series_of
from tfparity.training.recurrence.unrolling import (
    LOOPS,
    Key,
    UnknownLoopError,
    Unrolled,
    is_about_lists,
    key_of,
)


def with_scans(step: Traced) -> Traced:
    """`step` itself, unless all of its loops and lists are understood."""
    if not any(op.type in LOOPS for op in step.ops):
        return step
    try:
        scans = Scans(Unrolled(step))
        ops = [op for op in step.ops if op.type in LOOPS or is_about_lists(op)]
        if any(_gives_a_list_away(step, op) for op in ops):
            return step
        return rewritten(step, [Rewrite([op], partial(scans.build, op)) for op in ops])
    except UnknownLoopError:
        return step


def _gives_a_list_away(step: Traced, op: tf.Operation) -> bool:
    shape_is_read = op.type == "TensorListElementShape" and not all(
        map(is_about_lists, step.readers(op.outputs[0]))
    )
    return shape_is_read or any(tensor.dtype == tf.variant for tensor in step.graph.outputs)


class Scans:
    def __init__(self, unrolled: Unrolled) -> None:
        self.unrolled = unrolled
        self.series: dict[Key, Series] = {}  # of the tensors in loops that are read later

    def build(self, op: tf.Operation, values: Values) -> None:
        if op.type in LOOPS:
            Scan(self, op, values).build()
        elif op.type == "TensorListFromTensor":
            rows = op.inputs[0]
            self.series[key_of(rows)] = Series(values[rows], rows.shape[0], 1)
        elif op.type == "TensorListLength":
            values[op.outputs[0]] = tf.constant(self.unrolled.known[op, 0])
        elif (items := self.unrolled.stacked.get(op)) is not None:
            result, whole = op.outputs[-1], op.type == "TensorListStack"
            shape = result.shape[1:] if whole else result.shape
            stack = series_of(items, shape, result.dtype, self.find).stacked()
            values[result] = stack if whole else tf.squeeze(stack, 0)

    def find(self, key: Key) -> Series:
        if key not in self.series:  # a loop reads what it has itself written
            raise UnknownLoopError
        return self.series[key]


class Scan:
    def __init__(self, scans: Scans, op: tf.Operation, values: Values) -> None:
        self.scans, self.op, self.values = scans, op, values
        self.turns = scans.unrolled.loops[op]
        self.body, self.count = self.turns.body, self.turns.count
        self.series: dict[Key, Series | None] = {}  # None for what is computed in the loop
        for given, before, after in zip(
            op.inputs, self.body.inputs, self.body.outputs, strict=True
        ):
            if _origin(after) is before and before.dtype != tf.variant:
                self.series[key_of(before)] = Series(values[given], self.count, 0)

    def build(self) -> None:
        if not safe_ops.only_reads(self.body.get_operations()):
            raise UnknownLoopError
        carried, sums = [], {}
        for place, (before, result) in enumerate(
            zip(self.body.inputs, self.op.outputs, strict=True)
        ):
            if before.dtype == tf.variant:
                continue
            known = self.scans.unrolled.known[key_of(result)]
            if known is not None and self._outside(before):
                self.values[result] = tf.constant(known, result.dtype)
            elif _origin(self.body.outputs[place]) is before:
                self.values[result] = self.values[self.op.inputs[place]]
            elif terms := self._summed_products(place):
                sums[place] = terms
            else:
                carried.append(place)
        wanted = [op.outputs[place] for op, place in self._read_later()]
        late = [tensor.op for tensor in wanted if self._is_late_product(tensor)]
        needed = [tensor for tensor in wanted if tensor.op not in late]
        summed = [_product_in(term) for terms in sums.values() for term in terms]
        needed += [tensor for product in [*late, *summed] for tensor in product.inputs]
        self._loop(carried, {key_of(t): t for t in needed if self._outside(t) is None})
        for product in late:
            self.series[product, 0] = self._for_all_turns(product)
        for place, terms in sums.items():
            start = self.values[self.op.inputs[place]]
            self.values[self.op.outputs[place]] = tf.add_n([start, *map(self._summed, terms)])
        self.scans.series |= {key_of(tensor): self._after(tensor) for tensor in wanted}

    def _read_later(self) -> list[Key]:
        keys = [key_of(tensor) for op in self.body.get_operations() for tensor in op.outputs]
        return [key for key in keys if key in self.scans.unrolled.read]

    def _summed_products(self, place: int) -> list[tf.Operation]:
        """The terms that each turn adds to this state, if they can all be summed after the loop."""
        before, total = self.body.inputs[place], _origin(self.body.outputs[place])
        returned = [_origin(tensor) for tensor in self.body.outputs]
        if total.op.type != "AddN" or _readers(total) or len(_readers(before)) != 1:
            return []
        if sum(each is total or each is before for each in returned) != 1:
            return []
        terms = _terms(total)
        added = [term.op for term in terms if term is not before]
        return added if len(added) < len(terms) and all(map(self._is_summable, added)) else []

    def _is_summable(self, op: tf.Operation) -> bool:
        """`transpose(a) @ b`, or that as the gradient of a fixed slice of a kernel."""
        if op.type == "StridedSliceGrad":
            fixed = all((each := self._outside(t)) and each.step == 0 for t in op.inputs[:4])
            return fixed and self._is_summable(op.inputs[4].op)
        return _is_product(op, transposed=True) and not op.get_attr("transpose_b")

    def _summed(self, op: tf.Operation) -> tf.Tensor:
        if op.type == "StridedSliceGrad":
            bounds = [self._after(tensor).tensor for tensor in op.inputs[:4]]
            return Values().like(op, [*bounds, self._summed(op.inputs[4].op)]).outputs[0]
        a, b = (_as_rows(self._after(tensor).stacked()) for tensor in op.inputs)
        return tf.matmul(a, b, transpose_a=True)

    def _is_late_product(self, tensor: tf.Tensor) -> bool:
        only_stored = all(map(is_about_lists, tensor.consumers()))
        if not (only_stored and _is_product(tensor.op, transposed=False)):
            return False
        rows, kernel = map(self._outside, tensor.op.inputs)
        return rows is None and kernel is not None and kernel.step == 0

    def _outside(self, tensor: tf.Tensor) -> Series | None:
        """Its values, if they can be had without the loop."""
        key, op = key_of(tensor), tensor.op
        if key not in self.series:
            seen = self.turns.seen.get(key, [])
            if len(seen) == self.count:
                self.series[key] = series_of(seen, tensor.shape, tensor.dtype, self.scans.find)
            else:
                self.series |= {key_of(out): each for out, each in self._hoisted(op)}
        return self.series[key]

    def _hoisted(self, op: tf.Operation) -> list[tuple[tf.Tensor, Series | None]]:
        if is_about_lists(op):
            raise UnknownLoopError
        inputs = [self._outside(tensor) for tensor in op.inputs]
        steps = [each and each.step for each in inputs]
        if op.type != "Placeholder" and all(step == 0 for step in steps):
            results = Values().like(op, [each.tensor for each in inputs if each]).outputs
            return [
                (old, Series(new, self.count, 0))
                for old, new in zip(op.outputs, results, strict=True)
            ]
        if steps in ([1, 0], [-1, 0]) and (_is_product(op, transposed=False) or _is_dropout(op)):
            return [(op.outputs[0], self._for_all_turns(op))]
        return [(tensor, None) for tensor in op.outputs]

    def _after(self, tensor: tf.Tensor) -> Series:
        series = self._outside(tensor)
        assert series is not None
        return series

    def _for_all_turns(self, op: tf.Operation) -> Series:
        rows, other = map(self._after, op.inputs)
        if op.type == "Mul":
            return Series(rows.tensor * other.tensor, self.count, rows.step)
        product = Values().like(op, [_as_rows(rows.tensor), other.tensor]).outputs[0]
        return Series(tf.reshape(product, [*rows.tensor.shape[:2], -1]), self.count, rows.step)

    def _loop(self, carried: list[int], kept: dict[Key, tf.Tensor]) -> None:
        """Run it, keeping the values of `kept` in every turn."""
        befores = [self.body.inputs[place] for place in carried]
        ends = [*(self.body.outputs[place] for place in carried), *kept.values()]
        ops, given = self._inside(ends, befores)
        starts = [self.values[self.op.inputs[place]] for place in carried]
        sized = [*starts, *kept.values(), *(series.tensor for _, series in given)]
        if not all(tensor.shape.is_fully_defined() for tensor in sized):
            raise UnknownLoopError

        def turn(lists: Columns, number: tf.Tensor, state: Columns, stacks: Columns) -> object:
            values = Values()
            for old, new in zip(befores, state, strict=True):
                values[old] = new
            for (old, series), rows in zip(given, lists, strict=True):
                place = number if series.step == 1 else self.count - 1 - number
                values[old] = rows.read(place) if series.step else rows
            for op in ops:
                values.copy(op)
            results = [values[tensor] for tensor in ends]
            written = zip(stacks, results[len(state) :], strict=True)
            state = [
                tf.ensure_shape(new, old.shape) for new, old in zip(results, state, strict=False)
            ]
            return number + 1, state, [stack.write(number, value) for stack, value in written]

        def scan(tensors: Columns) -> Columns:
            lists = [
                self._list(rows.dtype, rows.shape[1:]).unstack(rows) if series.step else rows
                for (_, series), rows in zip(given, tensors[len(starts) :], strict=True)
            ]
            stacks = [self._list(tensor.dtype, tensor.shape) for tensor in kept.values()]
            _, state, stacks = tf.while_loop(
                lambda number, *_: number < self.count,
                partial(turn, lists),
                (0, tensors[: len(starts)], stacks),
            )
            return [*state, *(stack.stack() for stack in stacks)]

        results = vetted_kernel(scan, [*starts, *(series.tensor for _, series in given)])
        for place, result in zip(carried, results, strict=False):
            self.values[self.op.outputs[place]] = result
        for key, stack in zip(kept, results[len(carried) :], strict=True):
            self.series[key] = Series(stack, self.count, 1)

    def _inside(
        self, ends: Columns, states: Columns
    ) -> tuple[list[tf.Operation], list[tuple[tf.Tensor, Series]]]:
        """The ops that stay in the loop, and what they take from outside."""
        needed, given = set(map(key_of, ends)), []
        ops, carried = [], set(map(key_of, states))
        for op in reversed(self.body.get_operations()):
            if op.type == "Const":  # copied where it is read
                continue
            used = [t for t in op.outputs if key_of(t) in needed and key_of(t) not in carried]
            outside = [(t, series) for t in used if (series := self._outside(t))]
            given += outside
            if len(outside) < len(used):
                if op.type in ("Placeholder", *safe_ops.CALLS) or not is_unguarded_under_xla(op):
                    raise UnknownLoopError
                ops.append(op)
                needed.update(map(key_of, op.inputs))
        return ops[::-1], given

    def _list(self, dtype: tf.DType, shape: tf.TensorShape) -> tf.TensorArray:
        return tf.TensorArray(dtype, self.count, element_shape=shape)


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    return _origin(tensor.op.inputs[0]) if tensor.op.type == "Identity" else tensor


def _readers(tensor: tf.Tensor) -> list[tf.Operation]:
    return [
        reader
        for op in tensor.consumers()
        for reader in (_readers(op.outputs[0]) if op.type == "Identity" else [op])
    ]


def _terms(total: tf.Tensor) -> Columns:
    total = _origin(total)
    if total.op.type != "AddN" or len(_readers(total)) > 1:
        return [total]
    return [term for tensor in total.op.inputs for term in _terms(tensor)]


def _product_in(term: tf.Operation) -> tf.Operation:
    return _product_in(term.inputs[4].op) if term.type == "StridedSliceGrad" else term


def _is_product(op: tf.Operation, *, transposed: bool) -> bool:
    if op.type != "MatMul" or not all(tensor.shape.is_fully_defined() for tensor in op.inputs):
        return False
    return bool(op.get_attr("transpose_a") == transposed)


def _is_dropout(op: tf.Operation) -> bool:
    """A mask on what goes into a product."""
    into_product = op.type == "Mul" and any(
        each.type == "MatMul" for each in _readers(op.outputs[0])
    )
    return into_product and op.inputs[0].shape == op.outputs[0].shape


def _as_rows(stack: tf.Tensor) -> tf.Tensor:
    return tf.reshape(stack, [-1, stack.shape[-1]])
