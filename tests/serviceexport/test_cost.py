"""What a large cluster costs, with the engine's own cache and rehearsal. Calls and bytes are counted, not seconds."""

import sys

import orjson

from activities.serviceexport import rules
from activities.serviceexport.names import FINALIZER, SLICE_LABEL, Names
from activities.serviceexport.slices import Slice
from perdure import Key
from perdure.apis.builtin import POD
from perdure.apis.kubeslice import SERVICE_EXPORT, SLICE, ServiceExportSpec
from perdure.engine.plan import make_plan
from perdure.engine.rehearsal import Rehearsal
from perdure.objects.patches import plain
from tests.serviceexport.cached import on_a_cache, put
from tests.serviceexport.shop import CLUSTER, PROJECT, SYSTEM
from tests.support import manifest


def running(name, namespace, labels, **fields):
    return manifest(POD, name, namespace, {"labels": labels}, status={"phase": "Running"}, **fields)


def slice_listing(addresses):
    pods = [{"podName": pod, "podNamespace": "shop", "nsmIp": address} for pod, address in addresses.items()]
    status = {"applicationNamespaces": ["shop"], "appPods": pods, "sliceConfig": {}}
    return manifest(SLICE, "amber", SYSTEM, status=status)


def settle(binding, name, address):
    """An export with one pod. All are in one namespace and share a label, which is the worst case for the indexes."""
    labels, names = {"a-team": "shop", "app": name}, Names("shop", name, CLUSTER)
    pod = running(name, "shop", labels)
    given = {"slice": "amber", "selector": {"matchLabels": labels}, "ports": [{"containerPort": 80}]}
    spec = ServiceExportSpec.model_validate(given)
    status = rules.observed(names, spec, Slice(slice_listing({name: address})), [pod])
    status |= {"exportStatus": "READY", "lastSync": 1}
    meta = {"labels": {SLICE_LABEL: "amber"}, "finalizers": [FINALIZER]}
    record = manifest(rules.RECORD, names.record, PROJECT, spec=plain(rules.record_spec(names, spec, status)))
    put(binding, POD, pod)
    put(binding, SERVICE_EXPORT, manifest(SERVICE_EXPORT, name, "shop", meta, spec=given, status=status))
    put(binding, rules.RECORD, record)


def cost_of_one_new_address(exports):
    """The exports that need a pass after the Slice has changed, and how many calls it takes to find them."""

    async def work(binding):
        addresses = {f"app-{n}": f"10.7.{n // 250}.{n % 250}" for n in range(exports)}
        for name, address in addresses.items():
            settle(binding, name, address)
        changed, calls = slice_listing(addresses | {"app-7": "10.9.9.9"}), 0

        def count(*_):
            nonlocal calls
            calls += 1

        sys.setprofile(count)
        try:
            put(binding, SLICE, changed)
            woken = list(binding.controller.watched[SLICE].wakes(binding, changed))
            unsettled = [key.name for key in woken if (await make_plan(Rehearsal(binding, key, {}))).work]
        finally:
            sys.setprofile(None)
        assert len(woken) == exports
        return unsettled, calls

    return on_a_cache(work)


def test_a_slice_change_costs_one_pass_and_no_more_than_a_look_at_each_export():
    (_, few), (unsettled, many) = cost_of_one_new_address(50), cost_of_one_new_address(500)
    assert unsettled == ["app-7"]
    assert many < 11 * few


def size_of(data):
    """The bytes of nested data, counting what is shared once."""
    seen, size, todo = set(), 0, [data]
    while todo:
        if id(each := todo.pop()) not in seen:
            seen.add(id(each))
            size += sys.getsizeof(each)
            if isinstance(each, dict | list | tuple):
                todo += [*each, *each.values()] if isinstance(each, dict) else each
    return size


def test_unrelated_pods_take_little_memory_and_wake_nothing():
    count = 20_000
    env = [{"name": f"SETTING_{n}", "value": "x" * 40} for n in range(10)]

    def arrived(number):
        labels = {"app": f"other-{number // 10}", "pod-template-hash": f"{number // 10:010}", "tier": "web"}
        pod = running(f"other-{number:020}", f"team-{number // 500}", labels, spec={"containers": [{"env": env}]})
        pod["metadata"] |= {
            "uid": f"{number:036}",
            "resourceVersion": f"{number:09}",
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "annotations": {"note": "x" * 500},
        }
        pod["status"] |= {"podIP": f"172.20.{number // 250}.{number % 250}", "conditions": env}
        return orjson.dumps(pod)

    async def work(binding):
        settle(binding, "cart", "10.7.0.1")
        for number in range(count):
            put(binding, POD, orjson.loads(arrived(number)))
        store = binding.informers[POD].store
        used = size_of([vars(store), vars(store.objects)])
        wakes = binding.controller.watched[POD].wakes
        return used, [key for pod in binding.all(POD) for key in wakes(binding, pod)]

    used, woken = on_a_cache(work)
    assert used / count < 1500
    assert woken == [Key("shop", "cart")]
