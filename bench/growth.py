"""Measures zmcp at a usual size, and at ten times that."""

import shutil
from collections.abc import Callable
from statistics import median

from harness import (
    BUILT,
    LATEST,
    ZMCP,
    Stdio,
    home,
    http_server,
    mebibytes,
    milliseconds,
    post,
    print_table,
    request,
)

Figures = dict[str, float]
ROUNDS = 3


def page_through(server: Stdio, kind: str, expected: int) -> None:
    page = server.result(f"{kind}/list")
    count = len(page[kind])
    while "nextCursor" in page:
        page = server.result(f"{kind}/list", cursor=page["nextCursor"])
        count += len(page[kind])
    assert count == expected, count


def start_and_list(kind: str, expected: int) -> float:
    with Stdio() as server:
        return milliseconds(lambda: page_through(server, kind, expected))


def plugins(count: int) -> Figures:
    with home() as folder:
        for number in range(count):
            shutil.copy(BUILT / "libhello.so", folder / f"plugins/libp{number}.so")
        (folder / "zmcp.toml").write_text(
            "".join(f"plugins.p{n}.prefix = 'p{n}'\n" for n in range(count))
        )
        return {
            "first list, cold cache, ms": start_and_list("tools", 4 * count),
            "first list, warm cache, ms": start_and_list("tools", 4 * count),
        }


def prompts(count: int) -> Figures:
    with home() as folder:
        for number in range(count):
            (folder / f"prompts/{number}.md").write_text(
                "---\narguments:\n  - name: a\n---\nSay {{ a }}."
            )
        return {"first list, ms": start_and_list("prompts", count)}


def skills(count: int) -> Figures:
    with home() as folder:
        for number in range(count):
            skill = folder / f"skills/s{number}"
            skill.mkdir(parents=True)
            (skill / "SKILL.md").write_text(f"---\nname: s{number}\ndescription: d\n---\nDo it.")
            (skill / "notes.md").write_text("A line of notes.\n" * 2000)
        return {"first list, ms": start_and_list("skills", count)}


def resources(count: int) -> Figures:
    with home("hello") as folder:
        for number in range(count):
            file = folder / f"resources/{number // 100}/{number}.txt"
            file.parent.mkdir(exist_ok=True)
            file.touch()
        start_and_list("tools", 4)
        with Stdio() as server:
            return {
                "first `tools/list`, ms": milliseconds(lambda: page_through(server, "tools", 4)),
                "first page, ms": milliseconds(lambda: server.result("resources/list")),
                "all pages, ms": milliseconds(lambda: page_through(server, "resources", count + 1)),
                "memory, MiB": mebibytes(server.process.pid, "VmRSS"),
            }


def streams(count: int) -> Figures:
    body = request("subscriptions/listen", notifications={"promptsListChanged": True})
    headers = {"MCP-Protocol-Version": LATEST, "Mcp-Method": "subscriptions/listen"}
    with home() as folder, http_server([ZMCP, "--listen"]) as (port, pid):
        post(port, b"{}", {}).read()
        before = mebibytes(pid, "VmRSS")
        opened = [post(port, body, headers) for _ in range(count)]

        def tell_all() -> None:
            (folder / "prompts/new.md").write_text("New.")
            assert all(any(b"list_changed" in line for line in stream) for stream in opened)

        return {
            "change to last notice, ms": milliseconds(tell_all),
            "added memory, MiB": mebibytes(pid, "VmRSS") - before,
        }


def rows(measure: Callable[[int], Figures], usual: int) -> list[list[str]]:
    small, large = ([measure(count) for _ in range(ROUNDS)] for count in (usual, usual * 10))
    title = f"{usual:,} and {usual * 10:,} {measure.__name__}"
    return [
        [title, name, *(f"{median(run[name] for run in runs):,.1f}" for runs in (small, large))]
        for name in small[0]
    ]


print_table(
    ["Sizes", "Measure", "Usual", "Ten times"],
    rows(plugins, 10)
    + rows(prompts, 100)
    + rows(skills, 100)
    + rows(resources, 10_000)
    + rows(streams, 100),
)
