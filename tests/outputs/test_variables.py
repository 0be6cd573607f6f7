"""The arrays and tables that a script holds at its end."""

import textwrap

import pytest

# The runs differ in `last_bits` and in the order of `mixed`, and print the same.
START = """
import numpy as np
x = np.arange(1.0, 9.0)
def last_bits(): return x + (R > 1) * np.spacing(x)
def mixed(): return x[::-1] if R > 1 else x
"""


def differing(programs, source, *ignored):
    found = programs.mismatches(START + textwrap.dedent(source), None, ["R", *ignored], True)
    return [each.either[0].name for each in found]


def test_results_that_no_print_shows(programs):
    found = differing(
        programs,
        """
        plain = last_bits()
        nested = {"folds": [x, {"scores": last_bits()}]}
        class Model:
            pass
        model = Model()
        model.weights = last_bits()
        shuffled = mixed()
        print(len(shuffled), shuffled.shape)
        order = np.random.default_rng(int(R)).permutation(8)
        order.sum()
        total = float(x[0] + (R > 1) * 1e-12)
        print(f"{plain.sum():.3f} {total:.3f}")
        began = time.time()
        rng = np.random.default_rng(0)
        drawn = rng.normal(size=8) * R
        sites = dict(zip("ab", (x, 2 * x) if R > 1 else (2 * x, x)))
        settings = {}
        for epoch in range(settings.get("epochs", 1)):
            duration = last_bits()
        visits = {"timestamp": x, "cost": mixed()}
        row = {"score": last_bits(), "took": np.array([time.time() - began])}
    """,
    )
    assert found == [
        "plain",
        "nested",
        "model",
        "shuffled",
        "order",
        "total",
        "drawn",
        "sites",
        "duration",
        "visits",
        "row",
    ]


def test_bookkeeping_and_values_on_the_way_are_no_results(programs):
    assert not differing(
        programs,
        """
        from concurrent.futures import ThreadPoolExecutor, as_completed
        laps = []
        for _ in range(2):
            began = time.perf_counter()
            work()
            laps.append(time.perf_counter() - began)
        spread = np.array(laps)
        both = np.column_stack([x[:2], laps])
        stats = {"score": x, "cost": spread}
        unordered = mixed()
        doubled = 2 * unordered
        ordered = np.sort(doubled)
        lookup = mixed()
        largest = lookup.max()
        with ThreadPoolExecutor(1) as pool:
            futures = [pool.submit(np.full, 2, n) for n in mixed()]
            gathered = []
            for future in as_completed(futures):
                part = future.result()
                gathered.append(part)
        scratch = R * 1.0
        _ = last_bits()
    """,
    )
    assert {name for name, _ in programs.matcher.harmless} >= {"spread", "both", "unordered"}


def test_in_a_program_that_measures_nothing_a_duration_is_data(programs):
    source = """
        import numpy as np
        columns = dict(zip(["duration"], [np.random.default_rng(int(R)).exponential(2, 9)]))
        print(f"average waiting time: {columns['duration'].mean():.4f} s")
        open("trips.csv", "w").write(f"id,duration\\n1,{R}\\n")
    """
    assert [each.either[0].name for each in programs.mismatches(source)] == ["-", "trips.csv"]


def test_a_measurement_that_seeds_a_generator_makes_results(programs):
    source = "noise = np.random.default_rng(time.time_ns()).normal(size=4)"
    assert differing(programs, source) == ["noise"]


def test_the_locals_of_the_calls_that_a_script_ends_with(programs):
    found = differing(
        programs,
        """
        def prepare():
            early = last_bits()
            print("prepared")
        def train():
            weights = last_bits()
            print(f"{weights.sum():.2f}")
        def main():
            prepare()
            data = last_bits()
            train()
        if __name__ == "__main__":
            sys.exit(main())
    """,
    )
    assert sorted(found) == ["data", "weights"]


@pytest.mark.parametrize(
    "ending",
    [
        "write()\nassert open('note.txt').read() == 'whole'",
        "def read(_): assert open('note.txt').read() == 'whole'\nread(write())",
        "import contextlib\nwith contextlib.ExitStack() as s:\n  s.callback(write)\n  write()",
        "for _ in 'ab': write()",
        "list(map(write, 'ab'))",
    ],
)
def test_a_function_that_is_not_the_last_still_frees_its_locals(programs, ending):
    source = """
        def write(_=None):
            print("writing")
            assert not os.path.exists("note.txt") or open("note.txt").read() == "whole"
            file = open("note.txt", "w")
            file.write("whole")
    """
    programs.record(textwrap.dedent(source) + ending)


def test_a_thread_that_waits_for_a_local_of_main_to_be_freed_ends(programs):
    programs.record("""
        import threading
        def batches():
            stop = threading.Event()
            threading.Thread(target=lambda: stop.wait(30) or os._exit(1)).start()
            try:
                yield 1
            finally:
                stop.set()
        def main():
            source = batches()
            print(next(source))
        main()
    """)


def test_a_variable_is_ignored_by_its_name_or_with_the_output_that_shows_it(programs):
    source = "named, shown, other = last_bits(), last_bits(), last_bits()\nnp.save('x.npy', shown)"
    assert differing(programs, source, "named", "*.npy") == ["other"]
