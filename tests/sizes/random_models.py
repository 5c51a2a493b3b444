"""Random models in an exporter's style: each size is read back from whichever tensor has it."""

import math

from tests.sizes.harness import END, model_of

INPUTS = "float[a,b,4] x, float[{},c] z"


class RandomModel:
    """Valid at one example of sizes, where some are equal by chance, as in a traced model."""

    def __init__(self, rng):
        self.rng, self.lines = rng, []
        a, b, c = (rng.choice([2, 3, 4, 6]) for _ in range(3))
        self.shapes = {"x": (a, b, 4), "z": (a, c)}

    def add(self, text):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def size(self, number, depth=1):
        """A scalar that is `number` at the example."""
        rng = self.rng
        axes = [(t, i) for t, s in self.shapes.items() for i, n in enumerate(s) if n == number]
        if axes and rng.random() < 0.85:
            tensor, axis = rng.choice(axes)
            return self.add(f"Gather({self.add(f'Shape({tensor})')}, #{axis})")
        other = rng.choice([n for shape in self.shapes.values() for n in shape])
        if not depth or not other or number < 0 or rng.random() < 0.3:
            return f"#{number}"
        if number and number % other == 0:
            op, operands = "Mul", (other, number // other)
        elif number and other % number == 0:
            op, operands = "Div", (other, other // number)
        elif other % 4 == number:
            op, operands = "Mod", (other, 4)
        else:
            op, operands = (
                ("Add", (other, number - other))
                if number > other
                else ("Sub", (other, other - number))
            )
        # A size could be 0, and a division by it ends the process in some runtimes.
        second = f"#{operands[1]}" if op in ("Div", "Mod") else self.size(operands[1], 0)
        return self.add(f"{op}({self.size(operands[0], 0)}, {second})")

    def vector(self, numbers):
        parts = [self.add(f"Unsqueeze({self.size(number)}, [0])") for number in numbers]
        return self.add(f"Concat<axis=0>({', '.join(parts)})")

    def reshape(self, tensor, shape):
        rng, new = self.rng, list(shape)
        axis = rng.randrange(len(new))
        if rng.random() < 0.4:
            rng.shuffle(new)
        elif axis and rng.random() < 0.6:
            new[axis - 1 : axis + 1] = [new[axis - 1] * new[axis]]
        elif len(new) < 4:
            part = 2 if new[axis] % 2 == 0 else 1
            new[axis : axis + 1] = [new[axis] // part, part]
        asked, allows_zero = list(new), rng.random() < 0.3
        if not allows_zero and rng.random() < 0.4:
            asked[rng.randrange(len(new))] = -1
        return f"Reshape<allowzero={int(allows_zero)}>({tensor}, {self.vector(asked)})", new

    def expand(self, tensor, shape):
        new = [self.rng.choice([1, 2, 3]) if size == 1 else size for size in (1, *shape)]
        new = new[len(shape) > 3 or self.rng.random() < 0.5 :]
        return f"Expand({tensor}, {self.vector(new)})", new

    def slice(self, tensor, shape):
        axis, step = self.rng.randrange(len(shape)), self.rng.choice([1, 1, 2])
        start = self.rng.choice([0, 0, shape[axis] - 1, max(shape[axis] - 2, 0)])
        end = self.rng.choice([shape[axis], max(shape[axis] - 1, start + 1), END])
        bounds = f"{self.vector([start])}, {[END] if end == END else self.vector([end])}"
        new = [len(range(n)[start:end:step]) if i == axis else n for i, n in enumerate(shape)]
        return f"Slice({tensor}, {bounds}, [{axis}], [{step}])", new

    def gather(self, tensor, shape):
        index = self.vector([max(shape[0] - self.rng.choice([1, 2]), 0)])
        return f"Gather({tensor}, {index})", (1, *shape[1:])

    def pad(self, tensor, shape):
        ends = [self.rng.choice([0, 0, 1, 2]) for _ in shape]
        new = [size + end for size, end in zip(shape, ends, strict=True)]
        return f"Pad({tensor}, {self.vector([0] * len(shape) + ends)})", new

    def combine(self, tensor, shape):
        other = self.rng.choice([name for name, dims in self.shapes.items() if dims == shape])
        if self.rng.random() < 0.5:
            return f"Add({tensor}, {other})", shape
        return f"Concat<axis=-1>({tensor}, {tensor})", (*shape[:-1], 2 * shape[-1])

    def pool(self, tensor, shape):
        if len(shape) != 3 or shape[2] < 2:
            return f"Transpose({tensor})", shape[::-1]
        return f"MaxPool<kernel_shape=[2], strides=[2]>({tensor})", (*shape[:2], shape[2] // 2)

    def build(self, count, opset):
        """The model, and a twin whose inputs share no name, to make feeds for."""
        kinds = [*[self.reshape] * 3, self.expand, self.slice, self.gather, self.pad]
        for _ in range(count):
            small = [name for name, shape in self.shapes.items() if math.prod(shape) < 2000]
            tensor = self.rng.choice(small[-3:])
            kind = self.rng.choice([*kinds, self.combine, self.pool])
            text, shape = kind(tensor, self.shapes[tensor])
            self.shapes[self.add(text)] = tuple(shape)
        outputs = [self.add(f"Neg({name})") for name in list(self.shapes)[-2:]]
        outputs.append(self.vector(self.rng.choice(list(self.shapes.values()))))
        lines = "\n".join(self.lines)
        return [model_of(INPUTS.format(name), lines, outputs, opset) for name in "ad"]
