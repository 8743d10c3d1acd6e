"""SagaFlow beside its peer, with one SKILL.md and one instant scripted model: python -m tests.bench.peer

The peer kills processes by name and needs port 7233, so all of this runs in process and network namespaces of its own.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

from sagaflow.domain.paths import Paths
from sagaflow.store import Store
from sagaflow.testing import ScriptedModel, calls, say
from tests.bench.contenders import Ours, Peer, install_peer
from tests.store.support import add_run
from tests.support import scratch_home, until, use_cached_programs

TARGETS = {
    "Launch to result, daemon up (s)": 5,
    "Launch to result, nothing running (s)": 2,
    "One agent turn with a shell call (ms)": 2.5,
    "32 sub-agents of 5 turns (s)": 2,
    "kill -9 of the worker to result (s)": 30,
    "Session hook (ms)": 4,
    "inbox (ms)": 2,
    "list (ms)": 2,
    "Input cost of 30 turns (simulated, in thousands of full-price tokens)": 4,
    "Worker memory when idle (MB)": 1,
}
READS = (["hook", "session-start"], ["inbox"], ["list"])


def play(model, script, contender):
    model.script = script
    model.requests.clear()
    contender.run()
    return list(model.requests)


def turns(contender, model, line):
    requests = play(model, lambda request: contender.shell(line) if request.turn < 30 else "Done.", contender)
    assert len(requests) == 31, len(requests)
    assert all("42" in request.tool_results[0] for request in requests[1:])
    return requests


def fan_out(contender, model):
    def script(request):
        if "Subtask" in request.prompt:
            return contender.shell("echo 42") if request.turn < 4 else "Done."
        return "Done." if request.turn else calls(*(contender.delegate(f"Subtask {number}") for number in range(32)))

    time.sleep(2)  # so that neither is still tidying up after its last run
    requests = play(model, script, contender)
    assert len(requests) == 2 + 32 * 5, len(requests)
    return requests[-1].at - requests[0].at


def kill(contender, model):
    """Returns the seconds from the kill to the result, and to when the cut call was sent again."""
    replies = [say("Done."), say("Half of a reply").after(600)]
    model.script = lambda request: replies.pop()
    model.requests.clear()
    worker = contender.worker()
    waiting = contender.start("launch", "bench", "--await")
    until(lambda: model.requests)
    time.sleep(0.3)  # so that the call is well under way
    began = time.time()
    worker.kill()
    contender.after_kill()
    assert waiting.wait() == 0
    return time.time() - began, model.requests[1].at - began


def reads(contender, repeats):
    return [1000 * median(contender.timed(*words) for _ in range(repeats * 3)) for words in READS]


def measure(contender, model, repeats, with_kill):
    model.script = "Done."
    cold = []
    for _ in range(repeats + 1):
        contender.make_cold()
        cold.append(contender.run())
    warm = median(contender.run() for _ in range(repeats * 2))
    time.sleep(2)  # so that it is idle
    memory = contender.worker().memory_info().rss / 1e6
    gaps = [b.at - a.at for _ in range(repeats) for a, b in pairwise(turns(contender, model, "echo 42"))]
    usages = [request.usage for request in turns(contender, model, "seq 1 400")]
    cost = sum(each.input_tokens + 1.25 * each.cache_write_tokens + 0.1 * each.cache_read_tokens for each in usages)
    fanned = median(fan_out(contender, model) for _ in range(repeats))
    listings = reads(contender, repeats)
    kills = (
        [kill(contender, model) for _ in range(repeats if contender.name != "peer" else 1)] if with_kill else [(0, 0)]
    )
    contender.resent = median(resent for _, resent in kills)
    contender.stop()
    recovery = median(result for result, _ in kills)
    return [warm, median(cold[1:]), 1000 * median(gaps), fanned, recovery, *listings, cost / 1000, memory]


def with_many_runs(ours, repeats):
    os.environ["HOME"] = str(ours.home)
    store = Store(Paths.default())
    with store.database.transaction():
        for number in range(10_000):
            add_run(store, f"deep-qa-20270101-000000-{number:04}", f"/projects/{number % 20}", f"Finding {number}")
    store.database.close()
    return reads(ours, repeats)


def import_seconds():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import anthropic, temporalio.worker"], check=True)
    return time.perf_counter() - began


def compare(options):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with scratch_home() as folder, ScriptedModel("Done.", strict=False) as model:
        ours, peer = Ours(folder, model), Peer(folder, model)
        own, theirs = (measure(each, model, options.repeats, not options.no_kill) for each in (ours, peer))
        print("| Work | SagaFlow | Peer | Ratio | Target |\n|---|---|---|---|---|")
        for (name, target), mine, other in zip(TARGETS.items(), own, theirs, strict=True):
            if mine:
                print(f"| {name} | {mine:.3g} | {other:.3g} | {other / mine:.1f} | {target} |")
        few, many = reads(ours, options.repeats), with_many_runs(ours, options.repeats)
        for words, before, after in zip(READS, few, many, strict=True):
            print(f"{' '.join(words)}: {before:.0f} ms, and {after:.0f} ms with 10,000 more runs")
        imports = median(import_seconds() for _ in range(3))
        print(
            f"The cut call was sent again after {ours.resent:.2f} s, {ours.resent / imports:.2f} times the SDKs' import"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-kill", action="store_true", help="skip the kill, which takes the peer minutes")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    if (arguments := parser.parse_args()).inside:
        compare(arguments)
    else:
        install_peer()
        use_cached_programs()
        namespaces = ["unshare", "-npf", "--mount-proc", "--kill-child", *(["--map-root-user"] if os.geteuid() else [])]
        # The shell is process 1, and reaps the daemons' orphans.
        inside = [sys.executable, "-m", "tests.bench.peer", "--inside", *sys.argv[1:]]
        sys.exit(subprocess.call([*namespaces, "sh", "-c", '"$@"; exit $?', "sh", *inside]))
