"""TF1's side of a training step: its train ops on the port's gradients, and its other writes.

Where a gradient is all rounding, as for a bias before batch norm, Adam turns each side's own noise
into a full step. The update rule can only be judged on the same gradients.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfparity.checking.samples.batches import Batch
from tfparity.checking.setup.readings import Reading
from tfparity.errors import InputError
from tfparity.graph.flow import VARIABLES, Array, Flow, node_name
from tfparity.graph.runner import State
from tfparity.graph.training import Trained
from tfparity.ports.step_trace import Factors


class OldStep:
    """Objectives are known by their number, and a phase is those that TF1 runs at once."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.rig, self.objectives = reading, reading.rig, reading.objectives
        runner, training = self.rig.old.runner, self.rig.old.training
        self._loose = [*(training.loose_updates if training else ()), *reading.together]
        self._early = [self._early_writes(number) for number in range(len(self.objectives))]
        self._handed_on = [self._read_by_update(number) for number in range(len(self.objectives))]
        losses = [loss for objective in self.objectives for loss in objective.losses]
        early = [*losses, *self._loose, *(name for each in self._early for name in each)]
        trained = training.variables.keys() if training else set()
        counters = training.counters if training else ()
        # What the step changes by the forward pass alone, such as moving statistics.
        self.moving = runner.written_when(early) - trained - set(counters) if training else set()
        later = [name for names in reading.afterwards for name in names]
        of_data = runner.flow.downstream(reading.data)
        # Whether the update, too, carries the noise of the network into untrained weights.
        self.reads_data = any(self._handed_on) or not of_data.isdisjoint(later)
        self.written = runner.written_when(
            [*(training.targets if training else ()), *early, *later]
        )
        paired = {part for link in self.rig.setup.links for part in link.parts}
        writes_late = bool((self.written & paired) - self.moving - trained)
        # Whether the rest of a step can be taken again without its update.
        self.updates_apart = (
            len(reading.phases) == 1 and reading.shares_gradients and not writes_late
        )
        self._left = self._read_by_update_alone([*early, *later]) if self.updates_apart else set()

    def _read_by_update_alone(self, others: list[str]) -> set[str]:
        """Slots that can stay in the Session from step to step. They are most of a large state."""
        numbers = range(len(self.objectives))
        slots = {slot for n in numbers for each in self._trained(n).values() for slot in each.slots}
        fetches = [tensor for number in numbers for tensor in self.fetches(number)]
        return slots - self.rig.old.runner.flow.needed([*others, *fetches, *self.rig.setup.outputs])

    def _trained(self, number: int) -> dict[str, Trained]:
        return self.objectives[number].variables if self.reading.shares_gradients else {}

    def _after_gradients(self, number: int) -> set[str]:
        flow = self.rig.old.runner.flow
        gradients = [each.gradient for each in self._trained(number).values()]
        return {node.name for node in flow.walk(gradients, flow.dependants)}

    def _early_writes(self, number: int) -> list[str]:
        if not self.reading.shares_gradients:
            return []  # the step then runs in one piece
        late, trainings = self._after_gradients(number), self.objectives[number].trainings
        return [name for each in trainings for name in each.statistics if name not in late]

    def _read_by_update(self, number: int) -> list[str]:
        """Values of the forward pass that a write reads after the gradients are taken.

        With the gradients fed nothing waits for that pass, so it might see the new weights.
        """
        runner, objective = self.rig.old.runner, self.objectives[number]
        flow, late = runner.flow, self._after_gradients(number)
        trained = self._trained(number)
        fed = {node_name(each.gradient) for each in trained.values()}
        forward = flow.upstream(objective.losses)
        of_weights = {
            name for name in flow.downstream(trained) & forward if _is_computed(flow, name)
        }
        of_data = of_weights & flow.downstream(self.reading.data)

        def read_by(writes: list[str], names: set[str]) -> set[str]:
            readers = flow.upstream(writes, fed | forward) - fed - forward
            return {t for name in readers for t in flow[name].inputs if node_name(t) in names}

        writes = [n for n in late & flow.needed(objective.targets) if runner.written_by(flow[n])]
        # A weight's update sees it as the trial has scaled it; spectral norm's `u` does not.
        own = {*trained, *(slot for each in trained.values() for slot in each.slots)}
        others = [name for name in writes if own.isdisjoint(runner.written_by(flow[name]))]
        return sorted(read_by(writes, of_data) | read_by(others, of_weights))

    def fetches(self, number: int) -> list[str]:
        """All that `gradients` and `update` read."""
        return [*self.objectives[number].losses, *self.own_part(number, {})]

    def own_part(self, number: int, ported: Mapping[int, Array]) -> list[str]:
        """What `update` reads that these gradients of the port do not give."""
        links, trained = self.rig.setup.links, self._trained(number)
        # A weight of the port may be made of variables of which TF1 trains only some.
        whole = [k for k in links if trained.keys() >= set(k.parts)]
        given = {part for link in whole for part in link.parts}
        given -= {part for link in links if link.index not in ported for part in link.parts}
        own = [each for name, each in trained.items() if each.indices or name not in given]
        tensors = [tensor for each in own for tensor in (each.gradient, each.indices) if tensor]
        return list(dict.fromkeys([*tensors, *self._handed_on[number]]))

    def sparse_from_port(
        self, ported: Mapping[int, tuple[Array, Array]], batch: Batch, state: State
    ) -> dict[str, Array]:
        """TF1's sparse gradients where the port has the same ids, without running the network."""
        links, trained = self.rig.setup.pairing.links, self._trained(0)
        alike = {
            index: each
            for index in (ported if len(self.objectives) == 1 and self.updates_apart else ())
            if index in links and len(links[index].parts) == 1
            if (each := trained.get(links[index].parts[0])) and each.indices
            if state[links[index].parts[0]].shape == tuple(self.rig.port.weights[index].shape)
        }
        fetches = [str(each.indices) for each in alike.values()]
        raw = self.rig.run_old(fetches, batch, state, training=True) if fetches else {}
        for index, each in alike.items():
            if np.array_equal(raw[str(each.indices)], ported[index][0]):
                raw[each.gradient] = ported[index][1]
        return raw

    def rows(self, phase: Sequence[int], raw: Mapping[str, Array]) -> dict[str, Array]:
        trained = {name: each for n in phase for name, each in self._trained(n).items()}
        return {name: raw[each.indices] for name, each in trained.items() if each.indices}

    def gradients(self, number: int, raw: Mapping[str, Array], state: State) -> dict[int, Array]:
        """Laid out as the port's weights, by their index."""
        dense = {
            name: _dense(each, raw, state[name])
            for name, each in self._trained(number).items()
            if each.gradient in raw
        }
        links = self.rig.setup.links
        return {link.index: link.gather(dense) for link in links if dense.keys() >= set(link.parts)}

    def inflated(self, number: int, factor: float, state: State) -> State:
        """`state`, with the weights scaled that the port's tapes scale."""
        if factor == 1:
            return state
        tapes, links = self.reading.trace.tapes, self.rig.setup.pairing.links
        indices = {i for tape in self.objectives[number].tapes for i in tapes[tape].weights}
        parts = {part for i in indices & self.reading.steerable for part in links[i].parts}
        return state | {part: state[part] * np.float32(factor) for part in parts}

    def update(
        self,
        factors: Mapping[int, Factors],
        batch: Batch,
        state: State,
        raw: Mapping[str, Array],
        ported: Sequence[Mapping[int, Array]],
    ) -> State:
        """The state after the train ops of the objectives that have `factors`."""
        feeds, targets = self.rig.feeds(batch, training=True), []
        for number, (scale, factor) in factors.items():
            feeds |= {tensor: raw[tensor] for tensor in self._handed_on[number]}
            feeds |= self._gradient_feeds(number, ported[number], scale, raw, state)
            state = self.inflated(number, factor, state)
            targets += self.objectives[number].targets
        targets += [] if self.reading.shares_gradients else self._loose
        runner = self.rig.old.runner
        runner.noise.seed = batch.seed
        return state | runner.run([], feeds, state, targets, self._left) if targets else state

    def statistics(self, phase: Sequence[int], batch: Batch, state: State) -> State:
        """Run apart: with its gradients fed, the train op no longer waits for the forward pass."""
        if not self.moving or not self.reading.shares_gradients:
            return {}
        targets = [node_name(loss) for n in phase for loss in self.objectives[n].losses]
        targets += [name for n in phase for name in self._early[n]]
        targets += self._loose if 0 in phase else []
        moved = self.rig.old.runner.run([], self.rig.feeds(batch, training=True), state, targets)
        return {name: value for name, value in moved.items() if name in self.moving}

    def afterwards(self, batch: Batch, state: State) -> State:
        """The state after the writes that the script is taken to run after each step."""
        for targets in self.reading.afterwards:
            feeds = self.rig.feeds(batch, training=True)
            state = state | self.rig.old.runner.run([], feeds, state, targets)
        return state

    def _gradient_feeds(
        self,
        number: int,
        gradients: Mapping[int, Array],
        scale: float,
        raw: Mapping[str, Array],
        state: State,
    ) -> dict[str, Array]:
        """The port's gradients, in the layout of TF1's. Where it has none, TF1 keeps its own."""
        trained, ported = self._trained(number), dict[str, Array]()
        links = [link for link in self.rig.setup.links if trained.keys() >= set(link.parts)]
        own = (
            self.gradients(number, raw, state)
            if any(k.index not in gradients for k in links)
            else {}
        )
        for link in links:
            source = gradients if link.index in gradients else own
            link.scatter(source[link.index], ported, state)
        feeds = {}
        for name, each in trained.items():
            value = ported[name] if name in ported else raw[each.gradient]
            if each.indices and name in ported:
                # Repeated ids stay apart, as clipping sees them, and share what the port has more.
                ids, surplus = raw[each.indices], value - _dense(each, raw, state[name])
                repeats = np.bincount(ids)[ids].reshape(-1, *[1] * (value.ndim - 1))
                value = raw[each.gradient] + surplus[ids] / repeats
                feeds[each.indices] = ids
            value = value.astype(state[name].dtype, copy=False)
            if scale != 1:
                value = _scaled(value, scale)
            feeds[each.gradient] = value
        return feeds


def _scaled(gradient: Array, factor: float) -> Array:
    """By TensorFlow, since a Session copies an array that is not aligned as its own are."""
    scaled = tf.constant(gradient) * np.asarray(np.float32(factor), gradient.dtype)
    return np.asarray(scaled if factor else tf.zeros_like(scaled))


def _is_computed(flow: Flow, name: str) -> bool:
    return flow.fetchable(flow[name]) and flow.origin(name).op not in VARIABLES


def _dense(trained: Trained, raw: Mapping[str, Array], weight: Array) -> Array:
    if trained.indices is None:
        if raw[trained.gradient].size != weight.size:
            raise InputError(f"cannot tell which gradient {trained.write.name} applies")
        return raw[trained.gradient]
    dense = np.zeros_like(weight)
    np.add.at(dense, raw[trained.indices], raw[trained.gradient])
    return dense
