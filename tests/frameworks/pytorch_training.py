"""Trains each model twice, spread over the ranks and in this process alone, and compares.

Both runs use float32 without TF32, so they differ only in the order of their sums.
"""

import torch
import torch.distributed as dist
from framework_rank import DEVICE, RANK, RANKS, expect, note
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import gelu, mse_loss

TOLERANCE = 2e-6  # in any one weight
LEAST_MOVEMENT = 100 * TOLERANCE  # of each tensor, or agreement would prove nothing
STEPS, LEARNING_RATE = 6, 0.2
TOKENS, FEATURES, HIDDEN = 96, 64, 256
BLOCKS, EXPERTS, MICROBATCHES = 4, 4, 2

torch.set_float32_matmul_precision("highest")


def random(*shape, seed):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE)


def batch(number):
    inputs = random(TOKENS, FEATURES, seed=100 + number)
    return inputs, inputs.roll(1, 1).tanh()


def train(parameters, backward):
    optimizer = torch.optim.SGD(parameters, lr=LEARNING_RATE, momentum=0.5)
    for step in range(STEPS):
        optimizer.zero_grad()
        backward(step)
        optimizer.step()


def compare(what, trained, wanted, initial):
    def distances(others):
        pairs = zip(trained, others, strict=True)
        return torch.stack([(a.detach() - b.detach()).abs().max() for a, b in pairs])

    error, moved = distances(wanted).max().item(), distances(initial).min().item()
    note(f"{what} is off by {error:.1e}, having moved {moved:.1e}")
    expect(error <= TOLERANCE, f"{what}: a weight is off by {error}, more than {TOLERANCE}")
    expect(moved >= LEAST_MOVEMENT, f"{what}: a tensor moved by only {moved}")


def perceptron():
    """Its widths divide by no rank count, and its middle layer holds 4 MB."""
    torch.manual_seed(1)
    layers = nn.Linear(FEATURES, 1021), nn.Linear(1021, 1031), nn.Linear(1031, FEATURES)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2]).to(DEVICE)


def train_on_share(model, share, shares):
    def backward(step):
        inputs, targets = (whole.chunk(shares)[share] for whole in batch(step))
        mse_loss(model(inputs), targets).backward()

    train(model.parameters(), backward)
    return list(model.parameters())


def compare_perceptron(what, trained):
    compare(what, trained, train_on_share(perceptron(), 0, 1), perceptron().parameters())


def train_with_ddp():
    model = perceptron()
    with torch.no_grad():
        model[0].weight += RANK  # DDP must replace this with the weights of rank 0.
    model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    compare_perceptron("DDP", train_on_share(model, RANK, RANKS))


def train_with_fsdp2():
    model, mesh = perceptron(), init_device_mesh(DEVICE.type, (RANKS,))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    shards = train_on_share(model, RANK, RANKS)
    compare_perceptron("FSDP2", [shard.detach().full_tensor() for shard in shards])


class Transfer(torch.autograd.Function):
    """A collective whose gradient is another collective."""

    @staticmethod
    def forward(context, tensor, there, back):
        context.back = back
        return there(tensor.contiguous())

    @staticmethod
    def backward(context, gradient):
        return context.back(gradient.contiguous()), None, None


def block_weights(block):
    """A block is a two-layer perceptron and then a layer of experts, each with a residual."""
    up = random(HIDDEN, FEATURES, seed=3 * block) / FEATURES**0.5
    down = random(HIDDEN, FEATURES, seed=3 * block + 1) / HIDDEN
    experts = random(EXPERTS, FEATURES, FEATURES, seed=3 * block + 2) / FEATURES
    return [up, down, experts]


def routes(number):
    """Each token's expert: uneven, and not learnt, so that no rounding can change a route."""
    generator = torch.Generator().manual_seed(number)
    return (torch.rand(TOKENS, generator=generator) ** 2 * EXPERTS).long()


def through_experts(tokens, experts, chosen):
    return torch.einsum("tf,tfg->tg", tokens, experts[chosen.to(DEVICE)]).tanh()


def whole_block(tokens, route, up, down, experts):
    tokens = tokens + gelu(tokens @ up.T) @ down
    return tokens + through_experts(tokens, experts, route)


def microbatches(step):
    return range(step * MICROBATCHES, (step + 1) * MICROBATCHES)


def loss_share(outputs, targets):
    return (outputs - targets).square().sum() / (TOKENS * FEATURES * MICROBATCHES)


def train_whole_model():
    blocks = [[weight.requires_grad_() for weight in block_weights(b)] for b in range(BLOCKS)]

    def backward(step):
        for number in microbatches(step):
            tokens, targets = batch(number)
            for weights in blocks:
                tokens = whole_block(tokens, routes(number), *weights)
            loss_share(tokens, targets).backward()

    train([weight for weights in blocks for weight in weights], backward)
    return blocks


class Stage:
    """This rank's part of a pipeline stage, whose ranks split the tokens and every weight."""

    def __init__(self, stages):
        self.width = RANKS // stages
        self.index, self.lane = divmod(RANK, self.width)
        self.first, self.last = self.index == 0, self.index == stages - 1
        mesh = init_device_mesh(
            DEVICE.type, (stages, self.width), mesh_dim_names=("pipeline", "tensor")
        )
        self.pipeline_group, self.tensor_group = map(mesh.get_group, mesh.mesh_dim_names)
        self.expert_group, _ = dist.new_subgroups_by_enumeration(mesh.mesh.tolist())
        self.numbers = range(self.index * BLOCKS // stages, (self.index + 1) * BLOCKS // stages)
        self.blocks = [
            [self.share(weight).clone().requires_grad_() for weight in block_weights(number)]
            for number in self.numbers
        ]

    def share(self, whole):
        return whole.chunk(self.width)[self.lane]

    def gather(self, tokens):
        result = tokens.new_empty(TOKENS, FEATURES)
        dist.all_gather_into_tensor(result, tokens, self.tensor_group)
        return result

    def scatter(self, tokens):
        result = tokens.new_empty(TOKENS // self.width, FEATURES)
        dist.reduce_scatter_tensor(result, tokens, group=self.tensor_group)
        return result

    def shuffle(self, outgoing, incoming):
        def move(tokens):
            result = tokens.new_empty(sum(incoming), FEATURES)
            dist.all_to_all_single(result, tokens, incoming, outgoing, self.expert_group)
            return result

        return move

    def visit_experts(self, tokens, route, experts):
        owners = route // len(experts)
        mine = self.share(owners)
        order = mine.argsort(stable=True).to(DEVICE)
        outgoing = mine.bincount(minlength=self.width).tolist()
        incoming = (owners == self.lane).view(self.width, -1).sum(1).tolist()
        there, back = self.shuffle(outgoing, incoming), self.shuffle(incoming, outgoing)
        visitors = Transfer.apply(tokens[order], there, back)
        results = through_experts(visitors, experts, route[owners == self.lane] % len(experts))
        return Transfer.apply(results, back, there)[order.argsort()]

    def forward(self, tokens, route):
        for up, down, experts in self.blocks:
            hidden = gelu(Transfer.apply(tokens, self.gather, self.scatter) @ up.T)
            tokens = tokens + Transfer.apply(hidden @ down, self.scatter, self.gather)
            tokens = tokens + self.visit_experts(tokens, route, experts)
        return tokens

    def send(self, tokens, direction):
        dist.send(tokens.detach().contiguous(), RANK + direction * self.width, self.pipeline_group)

    def receive(self, direction):
        tokens = torch.empty(TOKENS // self.width, FEATURES, device=DEVICE)
        dist.recv(tokens, RANK + direction * self.width, self.pipeline_group)
        return tokens

    def backward(self, step):
        """Every microbatch goes forward, and then every one goes back."""
        passes = []
        for number in microbatches(step):
            inputs, targets = map(self.share, batch(number))
            inputs = inputs if self.first else self.receive(-1).requires_grad_()
            outputs = self.forward(inputs, routes(number))
            if not self.last:
                self.send(outputs, +1)
            passes.append((inputs, outputs, targets))
        for inputs, outputs, targets in passes:
            if self.last:
                loss_share(outputs, targets).backward()
            else:
                outputs.backward(self.receive(+1))
            if not self.first:
                self.send(inputs.grad, -1)


def train_in_three_kinds_of_group(stages):
    wanted = train_whole_model()
    stage = Stage(stages)
    trained = [weight for weights in stage.blocks for weight in weights]
    train(trained, stage.backward)
    compare(
        f"{stages} x {stage.width}",
        trained,
        [stage.share(weight) for number in stage.numbers for weight in wanted[number]],
        [stage.share(weight) for number in stage.numbers for weight in block_weights(number)],
    )
