"""Seeded pods that nobody has seen, made by changing fields that the schema lists."""

import copy
import json
import random
from collections import defaultdict

import yaml

from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.kubelet.schema import pod_shape, schema_path
from tests.lab import samples
from tests.support import CASES, SHARED

PLAIN = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web"},
    "spec": {"containers": [{"name": "c", "image": "lab.local/a:1"}]},
}
ZEROS = {"string": "", "integer": 0, "boolean": False, "IntOrString": 0, "Quantity": "0", "array": [], "Time": None}
WRONG_TYPES = ["x", "1", 1, 1.5, True, [], ["x"], {}, {"x": "y"}]
# Parts of a pod that few rules look at get fewer changes.
DULL = ("status", "ephemeralContainers", "ephemeral")


def published_pods():
    """What kubeadm writes, and the public manifests where they are present."""
    for path in sorted([*CASES.glob("kubeadm/*/*.yaml"), *SHARED.glob("cases/public/*/*")]):
        try:
            pod = json.loads(json.dumps(next(yaml.load_all(path.read_bytes(), yaml.CSafeLoader)), default=str))
        except (yaml.YAMLError, StopIteration, TypeError):
            continue
        if isinstance(pod, dict) and pod.get("kind") == "Pod":
            yield pod


def routes(shape, trail=()):
    """Every way from the root to a field, as (struct, key) steps."""
    for key, inner in shape.fields.items():
        route = (*trail, (shape, key))
        yield route
        yield from routes(inner.item if inner.kind == "array" else inner, route)


class Generator:
    def __init__(self, seed, release):
        self.random = random.Random(seed)
        self.release, self.root = release, pod_shape(max(release, NEWEST_RECORDED))
        self.published = list(published_pods())
        self.routes = defaultdict(list)
        self.required = {}
        # A newer schema adds fields that an older kubelet drops.
        for known in sorted({max(release, NEWEST_RECORDED), release}, reverse=True):
            with open(schema_path(known)) as file:
                self.required |= {name: it.get("required", []) for name, it in json.load(file)["definitions"].items()}
            for route in routes(pod_shape(known)):
                self.routes[f"{route[-1][0].name}.{route[-1][1]}"].append(route)
        del self.routes["Pod.apiVersion"], self.routes["Pod.kind"]
        self.weights = {name: max(map(self._weight, found)) for name, found in self.routes.items()}

    def texts(self, count):
        """Families of a pod and its near twins, as JSON or YAML."""
        made = set()
        while len(made) < count:
            pod = self._pod()
            for member in (pod, *(self._twin(pod) for _ in range(self.random.choice((0, 0, 1, 2))))):
                text = json.dumps(member, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
                if len(made) < count and text not in made:
                    made.add(text)
                    yield text if self._chance(0.3) else yaml.dump(member, Dumper=yaml.CSafeDumper)

    def sweep(self):
        """Each field in turn, in a valid pod: absent, null, zero, and with each of its sample values."""
        for name in self.routes:
            holder, key = name.split(".")
            pod = self._valid_change(PLAIN, name, tries=100) or {}
            places = [
                pair
                for pair in self._structs(pod, self.root)
                if pair[1].name == holder and key in pair[0].keys() & pair[1].fields
            ]
            for struct, shape in places[-1:]:
                for value in self._samples(shape, key):
                    struct[key] = value
                    yield json.dumps(pod, ensure_ascii=False)

    def _samples(self, owner, key):
        shape = owner.fields[key]
        leaf = shape.item if shape.kind in ("array", "map") else shape
        values = [None, ZEROS.get(leaf.kind, {}), *self._pool(owner, key, leaf)]
        values += samples.BORDERLINE.get(leaf.kind, [])
        if shape.kind == "array":
            return [None, [], *([value] for value in values)]
        if shape.kind == "map":
            name, item = self._entry(owner, key, leaf)
            names = samples.ODD_RESOURCES if leaf.kind == "Quantity" else samples.BORDERLINE["string"]
            return [None, {}, *({name: value} for value in values), *({odd: item} for odd in names)]
        return values

    @staticmethod
    def _pool(owner, key, shape):
        pool = samples.PLAUSIBLE.get(f"{owner.name}.{key}") or samples.PLAUSIBLE.get(key)
        return [] if shape.kind == "struct" else pool or samples.PLAUSIBLE_BY_KIND[shape.kind]

    def _chance(self, share):
        return self.random.random() < share

    @staticmethod
    def _weight(route):
        return 0.15 if any(key in DULL for _, key in route) else 1

    def _pod(self):
        pod = self.random.choice(self.published) if self._chance(0.25) else PLAIN
        if self._chance(0.35):
            names = [self._expand(name) for name in self.random.choice(samples.RELATED).split()]
            *names, last = self.random.sample(names, len(names))
            make = self._plausible
        else:
            *names, last = self.random.choices(list(self.weights), self.weights.values(), k=self.random.randint(1, 5))
            make = self._odd if self._chance(0.6) else self._plausible
        is_steered = self._chance(0.9)
        for name in names:
            pod = self._valid_change(pod, name) or pod if is_steered else self._changed(pod, name, self._plausible)
        if is_steered and self._chance(0.8):
            pod = self._valid_change(pod, last) or pod
        return self._changed(pod, last, make)

    def _valid_change(self, pod, name, tries=6):
        """A change that the model accepts. One fault would hide any other, so a pod is kept valid until its last."""
        for _ in range(tries):
            changed = self._changed(pod, name, self._plausible)
            if not Manifest(json.dumps(changed).encode(), self.release, "node1").rejections:
                return changed
        return None

    def _changed(self, pod, name, make):
        pod = copy.deepcopy(pod)
        holder, key = name.split(".")
        holders = [pair for pair in self._structs(pod, self.root) if pair[1].name == holder and key in pair[1].fields]
        if holders and self._chance(0.7):
            self._change(*self.random.choice(holders), key, make)
        else:
            route = self.random.choices(self.routes[name], list(map(self._weight, self.routes[name])))[0]
            self._change(self._reach(pod, route), *route[-1], make)
        self._declare_volumes(pod)
        return pod

    def _expand(self, name):
        prefix = name.removesuffix("*")
        return name if prefix == name else self.random.choice([it for it in self.routes if it.startswith(prefix)])

    def _twin(self, pod):
        """The same pod but for one field, which often takes its zero, its default or another spelling."""
        twin = copy.deepcopy(pod)
        struct, shape = self.random.choice(list(self._structs(twin, self.root)))
        present = [key for key in struct if key in shape.fields]
        key = self.random.choice(present if present and self._chance(0.3) else list(shape.fields))
        zero = ZEROS.get(shape.fields[key].kind, {})
        struct[key] = self.random.choice([zero, None, self._plausible(shape, key)])
        return twin

    def _structs(self, value, shape):
        if shape.kind == "struct" and isinstance(value, dict):
            yield value, shape
            for key in (key for key in value if key in shape.fields):
                yield from self._structs(value[key], shape.fields[key])
        elif shape.kind == "array" and isinstance(value, list):
            for item in value:
                yield from self._structs(item, shape.item)

    def _reach(self, struct, route):
        """The struct that holds the route's last key, built where it is absent."""
        for shape, key in route[:-1]:
            is_list = shape.fields[key].kind == "array"
            if not isinstance(struct.get(key), list if is_list else dict) or struct[key] == []:
                self._change(struct, shape, key, self._plausible)
            elif is_list and self._chance(0.25):
                struct[key].append(self._struct(shape.fields[key].item))
            struct = self.random.choice(struct[key]) if is_list else struct[key]
            if not isinstance(struct, dict):
                return {}
        return struct

    def _change(self, struct, shape, key, make):
        if key in (rivals := self._alternatives(shape)) and self._chance(0.9):
            for rival in rivals:
                struct.pop(rival, None)
        struct[key] = make(shape, key)

    def _declare_volumes(self, pod):
        """Most mounts get their volume, or few pods with a mount would be valid."""
        structs = list(self._structs(pod, self.root))
        volumes = [struct for struct, shape in structs if shape.name == "Volume"]
        for struct, shape in structs:
            key = {"VolumeMount": "name", "VolumeDevice": "name", "FileKeySelector": "volumeName"}.get(shape.name)
            if not key or any(volume.get("name") == struct.get(key) for volume in volumes) or self._chance(0.1):
                continue
            if volumes:
                struct[key] = self.random.choice(volumes).get("name")
            else:
                volumes = pod["spec"]["volumes"] = [{"name": struct.get(key)}]

    @staticmethod
    def _alternatives(shape):
        listed = samples.ALTERNATIVES.get(shape.name, "").split()
        return [key for key, inner in shape.fields.items() if key in listed or (listed == ["*"] and inner.fields)]

    def _struct(self, shape):
        rivals = self._alternatives(shape)
        keys = [*self.required.get(shape.name, ()), *samples.ALSO_REQUIRED.get(shape.name, "").split()]
        keys += [self.random.choice(rivals)] if rivals else []
        keys += [key for key in shape.fields if key not in rivals and self._chance(0.8 / (len(shape.fields) + 1))]
        struct = {key: self._plausible(shape, key) for key in keys if key in shape.fields}
        if struct.get("operator") in ("In", "NotIn", "Gt", "Lt") and "values" in shape.fields:
            struct["values"] = self._plausible(shape, "values")
        return struct

    def _plausible(self, owner, key, shape=None):
        shape = shape or owner.fields[key]
        if shape.kind == "struct":
            return self._struct(shape)
        if shape.kind == "array":
            return [self._plausible(owner, key, shape.item) for _ in range(self.random.choice((1, 1, 1, 2)))]
        if shape.kind == "map":
            return dict(self._entry(owner, key, shape.item) for _ in range(self.random.randint(1, 2)))
        return copy.deepcopy(self.random.choice(self._pool(owner, key, shape)))

    def _entry(self, owner, key, item):
        if key == "annotations":
            name = self.random.choice(list(samples.ANNOTATIONS))
            return name, self.random.choice(samples.ANNOTATIONS[name])
        names = samples.RESOURCES if item.kind == "Quantity" else samples.KEYS
        names = ["storage"] if owner.name == "VolumeResourceRequirements" else names
        return self.random.choice(names), self._plausible(owner, key, item)

    def _odd(self, owner, key, shape=None):
        shape = shape or owner.fields[key]
        if self._chance(0.15):
            return copy.deepcopy(self.random.choice([None, ZEROS.get(shape.kind, {}), self.random.choice(WRONG_TYPES)]))
        if shape.kind in samples.BORDERLINE:
            plausible = self._plausible(owner, key, shape)
            if isinstance(plausible, str) and self._chance(0.2):
                return self.random.choice([plausible, plausible.swapcase(), plausible[:-1], f"{plausible}a"])
            return self.random.choice(samples.BORDERLINE[shape.kind])
        value = self._plausible(owner, key, shape)
        if shape.kind == "array":
            copies = [copy.deepcopy(value[0]) for _ in range(self.random.choice((1, 1, 2, 3, 8, 31, 32)))]
            return value + (copies if self._chance(0.3) else [self._odd(owner, key, shape.item)])
        if shape.kind == "map":
            odd_names = samples.ODD_RESOURCES if shape.item.kind == "Quantity" else samples.BORDERLINE["string"]
            name, item = self._entry(owner, key, shape.item)
            odd = {self.random.choice(odd_names): item} if self._chance(0.4) else None
            return value | (odd or {name: self._odd(owner, key, shape.item)})
        return value
