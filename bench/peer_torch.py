"""PyTorch, with fused optimizers and channels-last convolutions."""

import torch
from torch.nn import functional

from bench import networks


def as_sequence(images):
    rows = images.permute(0, 2, 3, 1).flatten(2)
    numbers = torch.arange(rows.shape[1], device=rows.device)
    return rows, numbers <= ((rows != 0).any(2) * numbers).amax(1, keepdim=True)


def lstm(weight, rows, mask, training):
    """The fused kernel runs over the padding too, and the last row that counts is picked."""
    kernels = [weight(name).T.contiguous() for name in ("kernel", "recurrent_kernel")]
    weights = [*kernels, weight("bias"), torch.zeros_like(weight("bias"))]
    zeros = rows.new_zeros(1, len(rows), len(weight("recurrent_kernel")))
    outputs, *_ = torch.lstm(rows, (zeros, zeros), weights, True, 1, 0.0, training, False, True)
    return outputs[torch.arange(len(rows), device=rows.device), mask.sum(1) - 1]


def attention_block(weights, rows, mask):
    def affine(x, scope, axes=1):
        return torch.tensordot(x, weights[f"{scope}/kernel"], axes) + weights[f"{scope}/bias"]

    def normed(x, scope):
        scale = weights[f"{scope}/gamma"], weights[f"{scope}/beta"]
        return functional.layer_norm(x, x.shape[-1:], *scale, networks.LAYER_NORM_EPSILON)

    x = affine(rows, "embed") + weights["positions/embeddings"]
    first = normed(x, "norm_1")
    heads = (affine(first, f"attention/{n}").transpose(1, 2) for n in ("query", "key", "value"))
    attended = functional.scaled_dot_product_attention(*heads, mask[:, None, None, :])
    x = x + affine(attended.transpose(1, 2), "attention/attention_output", 2)
    x = x + affine(affine(normed(x, "norm_2"), "hidden").relu(), "narrow")
    return x * mask[:, :, None]


class Torch:
    def __init__(self, job, threads):
        torch.set_num_threads(threads[0])
        torch.set_flush_denormal(True)  # as TensorFlow and XLA do
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.job = job
        self.device = torch.device(
            f"cuda:{job.device.split(':')[1]}" if "GPU" in job.device else "cpu"
        )
        self.weights = {name: self.weight(name, value) for name, value in job.weights.items()}
        trained = [weight for weight in self.weights.values() if weight.requires_grad]
        if networks.uses_sgd(job.model):
            self.optimizer = torch.optim.SGD(trained, networks.SGD_RATE, fused=True)
        else:
            self.optimizer = torch.optim.Adam(
                trained,
                networks.adam_rate(job.model),
                networks.ADAM_BETAS,
                networks.ADAM_EPSILON,
                fused=True,
            )
        self.inputs, self.labels = self.tensors(*job.data(encoded=True))

    def weight(self, name, value):
        weight = torch.tensor(value, device=self.device)
        if weight.ndim == 4:
            weight = weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return weight.requires_grad_("moving" not in name)

    def tensors(self, inputs, labels):
        return torch.from_numpy(inputs).to(self.device), torch.tensor(labels).long().to(self.device)

    def forward(self, x, labels, training):
        x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x  # channels stay last in memory
        for kind, scope in networks.NETWORKS[self.job.model]:
            x = self.layer(
                kind, lambda name, scope=scope: self.weights[f"{scope}/{name}"], x, training
            )
        if x.shape[1] == 1:
            return functional.binary_cross_entropy_with_logits(x[:, 0], labels.float())
        return functional.cross_entropy(x, labels)

    def layer(self, kind, weight, x, training):
        match kind:
            case "dense":
                return torch.addmm(weight("bias"), x, weight("kernel"))
            case "conv":
                return functional.conv2d(x, weight("kernel"), weight("bias"))
            case "norm":
                state = [
                    weight(name) for name in ["moving_mean", "moving_variance", "gamma", "beta"]
                ]
                settings = training, 1 - networks.NORM_MOMENTUM, networks.NORM_EPSILON
                return functional.batch_norm(x, *state, *settings)
            case "lstm":
                return lstm(weight, *as_sequence(x), training)
            case "block":
                return attention_block(self.weights, *as_sequence(x))
            case "flatten":
                return (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1)
            case "pool":
                return functional.max_pool2d(x, 2)
            case "dropout":
                return functional.dropout(x, networks.DROPOUT_RATE, training)
        return {"relu": torch.relu_, "sigmoid": torch.sigmoid_}[kind](x)

    def train(self, batches):
        for rows in torch.from_numpy(batches).to(self.device):
            self.optimizer.zero_grad()
            batch = self.inputs.index_select(0, rows), self.labels.index_select(0, rows)
            loss = self.forward(*batch, training=True)
            loss.backward()
            self.optimizer.step()
        loss.item()  # waits for the device

    def loss(self, training):
        with torch.no_grad():
            return self.forward(*self.tensors(*self.job.probe(encoded=True)), training).item()

    def placement(self):
        on_gpu = self.device.type == "cuda"
        return str(self.device), torch.cuda.max_memory_allocated(self.device) if on_gpu else None
