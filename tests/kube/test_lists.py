import asyncio

from perdure.apis.builtin import SERVICE
from perdure.kube.lists import SharedLists
from perdure.objects.errors import ApiError


class SlowClient:
    """Each list ends when the test gives its answer."""

    def __init__(self):
        self.asked = asyncio.Queue()

    async def list(self, *_):
        self.asked.put_nowait(answer := asyncio.get_running_loop().create_future())
        return await answer


def test_callers_share_a_list_but_never_one_that_began_before_they_asked():
    async def run():
        lists, client = SharedLists(), SlowClient()

        def ask():
            return asyncio.create_task(lists.list(client, SERVICE, "shop", {}))

        early, first = ask(), await client.asked.get()
        impatient, *late = (ask() for _ in range(4))
        first.set_exception(ApiError("list services", 500, "unwell"))
        second = await client.asked.get()
        impatient.cancel()
        second.set_result(["new"])
        assert await asyncio.gather(*late) == [["new"]] * 3
        assert early.exception().status == 500
        assert client.asked.empty()

    asyncio.run(run())
