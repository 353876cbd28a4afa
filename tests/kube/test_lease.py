import asyncio

from perdure import Key
from perdure.kube.client import Client
from perdure.kube.config import Credentials
from perdure.kube.lease import Election


def test_a_leader_that_cannot_do_its_work_hands_over(cluster):
    async def run():
        client, key = Client(Credentials(str(cluster.kubeconfig))), Key(cluster.namespace(), "lease")
        said, able = asyncio.Queue(), {"first": True, "second": True}

        def contend(name):
            election = Election(client, key, 5, lambda leads: said.put_nowait((name, leads)), lambda: able[name])
            return asyncio.create_task(election.run())

        async with asyncio.timeout(30):
            tasks, heard = [contend("first")], [await said.get()]
            tasks.append(contend("second"))
            able["first"] = False
            heard += [await said.get(), await said.get()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await client.close()
        return heard

    assert asyncio.run(run()) == [("first", True), ("second", True), ("first", False)]
