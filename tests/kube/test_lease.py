import asyncio

from perdure import Key
from perdure.apis.builtin import LEASE
from perdure.kube.client import Client
from perdure.kube.config import Credentials
from perdure.kube.lease import Election
from perdure.testing import eventually


def test_a_leader_that_cannot_do_its_work_hands_over(cluster):
    key = Key(cluster.namespace(), "lease")

    def is_free():
        return not cluster.get(LEASE, key.name, key.namespace)["spec"].get("holderIdentity")

    async def run():
        client = Client(Credentials(str(cluster.kubeconfig)))
        said, able = asyncio.Queue(), {"first": True, "second": True}

        def contend(name):
            election = Election(client, key, 5, lambda leads: said.put_nowait((name, leads)), lambda: able[name])
            return asyncio.create_task(election.run())

        async with asyncio.timeout(30):
            tasks = [contend("first")]
            assert await said.get() == ("first", True)
            able["first"] = False
            await asyncio.to_thread(eventually, is_free)
            assert said.empty(), "it goes on leading until another does"
            tasks.append(contend("second"))
            # Both learn of the same write, in either order.
            assert {await said.get(), await said.get()} == {("second", True), ("first", False)}
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await client.close()

    asyncio.run(run())
