"""Times the knowledge plugin on 10,000 generated documents of 500 words."""

import random
import string
from itertools import accumulate
from statistics import median

from harness import Stdio, home, milliseconds, print_table

COUNT = 10_000

random.seed(1)
WORDS = [
    "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 10))) for _ in range(50_000)
]
# Zipf's law, as in real text: the nth most common word is n times rarer than the first.
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=WEIGHTS, k=count))


def search(server: Stdio, query: str, expected: str = "[1] ") -> None:
    def answer() -> str:
        result = server.result("tools/call", name="knowledge_search", arguments={"query": query})
        return str(result["content"][0]["text"])

    while (text := answer()).startswith("This answer is partial"):
        pass
    assert expected in text, text


with home("knowledge") as folder:
    for number in range(COUNT):
        file = folder / f"resources/{number // 100}/{number}.md"
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            f"# {words(3)}\n\nmark{number} {words(250)}\n\n## {words(3)}\n\n{words(250)}\n"
        )
    with Stdio() as server:
        first = milliseconds(lambda: search(server, "mark77", "/77.md"))
    committed = next(folder.glob(".data/**/meta.json")).read_bytes()
    with Stdio() as server:
        restart = milliseconds(lambda: search(server, "mark78", "/78.md"))
        warm = sorted(milliseconds(lambda: search(server, words(4))) for _ in range(200))
        # Reading a file always leads to a commit, even if the read fails, so an unchanged meta.json
        # shows that no file was read again.
        assert next(folder.glob(".data/**/meta.json")).read_bytes() == committed, (
            "files were read again"
        )
        file.write_text("changed")
        change = milliseconds(lambda: search(server, "changed", f"/{COUNT - 1}.md"))

figures = {
    "First indexing": first,
    "Restart to first answer, reading no document": restart,
    "Warm query, median": median(warm),
    "Warm query, 99th percentile": warm[197],
    "Query after one file has changed": change,
}
print_table(["Measure", "ms"], [[name, f"{value:,.0f}"] for name, value in figures.items()])
