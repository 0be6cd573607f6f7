"""Results are taken in the order of submission, and the work stays parallel."""

import textwrap

import pytest
from editing import changed_lines, patches, text_of

# The tasks meet at a barrier, so serial work fails. Then the last one finishes first.
HEAD = """\
import threading
import time
{}

barrier = threading.Barrier(3, timeout=5)
names = ["a", "b", "c"]


def load(name):
    barrier.wait()
    time.sleep(0.01 * (2 - names.index(name)))
    return name


"""
FUTURES = "from concurrent.futures import ThreadPoolExecutor, as_completed"
WAIT = "from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait"
EXECUTOR = "from concurrent.futures import ThreadPoolExecutor"
POOL = "from multiprocessing.pool import ThreadPool"


def candidates(source, imports, body):
    return patches(HEAD.format(imports) + textwrap.dedent(body), "scheduling-order", source=source)


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+"]


def results_of(patch):
    exec(text_of(patch), variables := {})
    return list(variables["results"])


def in_pool(body):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"results = []\nwith ThreadPoolExecutor(3) as pool:{body}"


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        (
            """
            jobs = {pool.submit(load, name): name for name in names}
            for n, job in enumerate(as_completed(jobs)):  # <-
                results.append(job.result())
            """,
            ["for n, job in enumerate(jobs):"],
        ),
        (
            """
            results = [j.result() for j in as_completed(pool.submit(load, n) for n in names)]  # <-
            """,
            ["results = [j.result() for j in [pool.submit(load, n) for n in names]]"],
        ),
        (
            """
            jobs = (pool.submit(load, name) for name in names)
            results = [job.result() for job in as_completed(jobs)]  # <-
            """,
            ["results = [job.result() for job in list(jobs)]"],
        ),
        (
            """
            jobs = set()
            for name in names:
                jobs.add(pool.submit(load, name))
            results = [job.result() for job in as_completed(jobs)]  # <-
            """,
            [
                "jobs = []",
                "jobs.append(pool.submit(load, name))",
                "results = [job.result() for job in jobs]",
            ],
        ),
        (
            """
            jobs = {pool.submit(load, name): name for name in names}
            for job in as_completed(jobs):  # <-
                results.append(job.result())
                del jobs[job]
            """,
            ["for job in list(jobs):"],
        ),
    ],
)
def test_futures_are_gone_through_in_order(body, lines):
    (patch,) = candidates("as_completed", FUTURES, in_pool(body))
    assert added(patch) == [EXECUTOR, *lines]
    assert results_of(patch) == ["a", "b", "c"] and not patch.notes


def test_a_timeout_is_kept():
    body = """
        jobs = [pool.submit(load, name) for name in names]
        for job in as_completed(jobs, timeout=9):  # <-
            results.append(job.result())
        """
    (patch,) = candidates("as_completed", FUTURES, in_pool(body))
    assert added(patch) == ["for job in sorted(as_completed(jobs, timeout=9), key=jobs.index):"]
    assert results_of(patch) == ["a", "b", "c"] and patch.notes


def test_a_search_gets_a_warning_and_a_race_no_patch():
    body = """
        jobs = [pool.submit(load, name) for name in names]
        for job in as_completed(jobs):  # <-
            results.append(job.result())
            {}
        """
    (patch,) = candidates("as_completed", FUTURES, in_pool(body.format("if results: break")))
    assert patch.notes[0].startswith("warning: ")
    assert not candidates("as_completed", FUTURES, in_pool(body.format("break")))
    assert not candidates("as_completed", FUTURES, "first = next(as_completed(jobs))  # <-\n")


def test_an_import_that_is_still_used_stays():
    body = """
        jobs = [pool.submit(load, name) for name in names]
        results = [job.result() for job in as_completed(jobs)]  # <-
        count = len(list(as_completed(jobs)))
        """
    (patch,) = candidates("as_completed", FUTURES, in_pool(body))
    assert added(patch) == ["results = [job.result() for job in jobs]"]


def test_a_loop_of_waits_takes_the_oldest_and_a_single_wait_is_left():
    body = """
        pending = {pool.submit(load, name) for name in names}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)  # <-
            results += [job.result() for job in done]
        """
    (patch,) = candidates("wait", WAIT, in_pool(body))
    assert added(patch) == [
        EXECUTOR,
        "pending = [pool.submit(load, name) for name in names]",
        "done, pending = pending[:1], pending[1:]",
    ]
    assert results_of(patch) == ["a", "b", "c"] and patch.notes
    assert not candidates("wait", WAIT, in_pool(body.replace("while", "if")))


def test_unordered_maps_become_ordered():
    body = "with ThreadPool(3) as p:\n    results = list(p.imap_unordered(load, names))  # <-\n"
    (patch,) = candidates("imap_unordered", POOL, body)
    assert added(patch) == ["results = list(p.imap(load, names))"]
    assert results_of(patch) == ["a", "b", "c"]
    body = "run = Parallel(3, return_as='generator_unordered')  # <-\n"
    (patch,) = candidates("generator_unordered", "from joblib import Parallel", body)
    assert added(patch) == ["run = Parallel(3, return_as='generator')"]


THREADS = """
    found = {made}


    def work(name, out):
        {fill}


    threads = [threading.Thread(target=work, args=(name, found)) for name in names]
    for thread in threads:
        thread.start()  # <-
    {wait}
    results = {read}
    """
JOIN = "[thread.join() for thread in threads]"
NUMBERED = (
    "threads = [threading.Thread(target=work, args=(name, found, i)) "
    "for i, name in enumerate(names)]"
)
SORTED = "{0} = [item for _, item in sorted({0}, key=lambda pair: pair[0])]"


def with_threads(made, fill, read="found", wait=JOIN):
    body = THREADS.format(made=made, fill=fill, read=read, wait=wait)
    return candidates("threads", "import queue", body)


def test_each_thread_gets_its_place_in_a_list():
    patch = with_threads("[]", "out.append(load(name))")[0]
    assert added(patch) == [
        "found = [None] * len(names)",
        "def work(name, out, index):",
        "out[index] = load(name)",
        NUMBERED,
    ]
    assert results_of(patch) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        ("if load(name) != 'b': out.append(name)", "ac"),
        ("out.extend([load(name), '-'])", "a-b-c-"),
        ("for each in load(name), '-': out.append(each)", "a-b-c-"),
    ],
)
def test_any_number_of_items_from_a_thread_is_kept(fill, expected):
    (patch,) = with_threads("[]", fill)
    assert added(patch)[-2:] == [NUMBERED, SORTED.format("found")]
    assert results_of(patch) == list(expected)


def test_a_dict_and_a_queue_are_put_in_order():
    (patch,) = with_threads("{}", "out[name] = load(name)")
    assert added(patch) == ["found = dict(sorted(found.items()))"]
    assert results_of(patch) == ["a", "b", "c"]
    (patch,) = with_threads("queue.Queue()", "out.put(load(name))", "[found.get() for _ in names]")
    assert added(patch)[0] == "found = queue.PriorityQueue()"
    assert results_of(patch) == ["a", "b", "c"]


def test_no_patch_where_the_items_are_read_early_or_are_not_all_from_the_threads():
    assert not with_threads("[]", "out.append(load(name))", wait="pass")
    assert not with_threads("[]", "out.append(load(name))", wait=f"print(found); {JOIN}")
    assert not with_threads("[]", "out.append(len(out))")
    assert not with_threads("['header']", "out.append(load(name))")
    assert not with_threads("[]", "while todo: out.append(todo.pop())")


@pytest.mark.parametrize(
    ("callback", "written"),
    [
        ("results.append", "lambda result, i=i: results.append((i, result))"),
        ("lambda r: results.append(r)", "lambda r, index=i: results.append((index, r))"),
    ],
)
def test_callbacks_collect_by_index(callback, written):
    body = f"""
        results = []
        with ThreadPool(3) as pool:  # <-
            for name in names:
                pool.apply_async(load, (name,), callback={callback})
            pool.close()
            pool.join()
            print(results)
        """
    (patch,) = candidates("pool", POOL, body)
    assert added(patch) == [
        "for i, name in enumerate(names):",
        f"pool.apply_async(load, (name,), callback={written})",
        SORTED.format("results"),
    ]
    assert results_of(patch) == ["a", "b", "c"]
