"""The edits for a generator without a seed. Each test gives the first candidate's lines."""

import pytest
from editing import changed_lines, patches, text_of, use

from samebits.causes.unseeded_rng import CAUSE, GLOBAL
from samebits.causes.unseeded_rng.inside import SECRETS, SYSTEM
from samebits.causes.unseeded_rng.numpy_random import PRIVATE

NUMPY = {"source": GLOBAL + "numpy", "detail": "np.random.seed(0)"}
TORCH = {"source": GLOBAL + "torch", "detail": "torch.manual_seed(0)"}
RANDOM = {"source": GLOBAL + "random", "detail": "random.seed(0)"}
OFTEN = [use(times=2)]
RANKS = [use(process="main-0.spawn0"), use(process="main-0.spawn1", rank=1)]


def first(source, /, **evidence):
    found = patches(source, CAUSE, **{"source": PRIVATE} | evidence)
    return [line for line in changed_lines(found[0]) if line[1:]]


def results_of(source, /, **evidence):
    """`result` from two runs of each candidate."""
    for patch in patches(source, CAUSE, **{"source": PRIVATE} | evidence):
        runs = [{}, {}]
        for names in runs:
            exec(text_of(patch), names)
        yield [names["result"] for names in runs]


def with_option(declaration, test):
    return f"""
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument({declaration})
        args = parser.parse_args()
        if {test}:
            torch.manual_seed(args.seed)
        model = torch.nn.Linear(2, 2)  # <-
    """


@pytest.mark.parametrize(
    ("declaration", "test", "facts", "added"),
    [
        ("'--seed', default=0", "args.seed", {}, ["if args.seed is not None:"]),
        ("'--seed', default=0", "args.seed > 0", {}, ["if args.seed >= 0:"]),
        ("'--seed', default=0", "args.seed and ok", {}, ["if args.seed is not None and ok:"]),
        ("'--seed'", "args.seed", {"is_given_zero": True}, ["if args.seed is not None:"]),
        ("'--seed'", "args.seed is not None", {}, ["parser.add_argument('--seed', default=0)"]),
        (
            "'-s', dest='seed', default=None",
            "args.seed",
            {},
            ["parser.add_argument('-s', dest='seed', default=0)", "if args.seed is not None:"],
        ),
    ],
)
def test_the_programs_own_seeding_is_made_to_run(declaration, test, facts, added):
    lines = first(with_option(declaration, test), facts=facts, **TORCH)
    assert [line[1:] for line in lines if line[0] == "+"] == added


def test_an_early_return_that_takes_zero_for_no_seed():
    source = """
        import numpy as np
        def set_seed(seed):
            if not seed:
                return
            np.random.seed(seed)
        set_seed(0)
        x = np.random.rand()  # <-
    """
    assert first(source, **NUMPY) == ["-if not seed:", "+if seed is None:"]


@pytest.mark.parametrize(
    ("lines", "patched"),
    [
        ("config = {'seed': None}\nseed = config['seed']", "config = {'seed': 0}"),
        ("class Config:\n    seed: int = None\nseed = Config().seed", "seed: int = 0"),
        ("seed = int(text) if text else None", "seed = int(text) if text else 0"),
    ],
)
def test_a_seed_of_none_is_mended_where_it_comes_from(lines, patched):
    assert first(f"import random\n{lines}\nrng = random.Random(seed)  # <-\n")[1:] == [
        f"+{patched}"
    ]


def test_child_processes_get_streams_apart_from_their_parents():
    source = """
        import multiprocessing, random
        def act(index):
            return random.random()  # <-
        random.seed(1)
        actors = [multiprocessing.Process(target=act, args=(i,)) for i in range(2)]
    """
    children = [use(process="main-0.fork0"), use(process="main-0.fork1")]
    assert first(source, uses=children, **RANDOM) == ["+random.seed(2 + index)"]


def test_late_seeds_move_up_with_their_variable_and_comment():
    source = """
        import random
        import torch

        model = torch.nn.Linear(2, 2)  # <-

        # For repeatability.
        SEED = 4
        random.seed(SEED)
        torch.manual_seed(SEED)

        train(model)
    """
    assert text_of(patches(source, CAUSE, **TORCH)[0]).split("\n\n")[1:] == [
        "# For repeatability.\nSEED = 4\nrandom.seed(SEED)\ntorch.manual_seed(SEED)",
        "model = torch.nn.Linear(2, 2)",
        "train(model)\n",
    ]


def test_a_late_call_of_a_helper_moves_up_only_as_far_as_its_argument_allows():
    source = """
        import torch
        from utils import set_seed
        def main():
            config = load()
            model = torch.nn.Linear(2, 2)  # <-
            set_seed(config.seed)
        main()
    """
    utils = {"utils.py": "import torch\ndef set_seed(seed):\n    torch.manual_seed(seed)\n"}
    lines = text_of(patches(source, CAUSE, modules=utils, **TORCH)[0]).splitlines()
    assert [line.split()[0] for line in lines[3:6]] == ["config", "set_seed(config.seed)", "model"]


def test_a_late_seed_that_cannot_move_is_repeated_at_the_start():
    source = """
        import torch
        class Trainer:
            def __init__(self, model, seed=42):
                torch.manual_seed(seed)
        model = torch.nn.Linear(2, 2)  # <-
        Trainer(model).fit()
    """
    assert first(source, **TORCH) == ["+torch.manual_seed(42)"]


def test_a_missing_seed_joins_the_others_outside_a_test_for_cuda():
    source = """
        import torch
        def set_seed(seed):
            if torch.cuda.is_available():
                torch.cuda.manual_seed_all(seed)
        set_seed(1)
        model = torch.nn.Linear(2, 2)  # <-
    """
    assert "(seed):\n    torch.manual_seed(seed)\n    if" in text_of(
        patches(source, CAUSE, **TORCH)[0]
    )


def test_a_draw_in_another_file_is_seeded_in_the_script():
    source = "import torch\nimport data\ntorch.manual_seed(5)\ndata.augment()\n"
    data = {"data.py": "from random import random\ndef augment():\n    return random()  # <-\n"}
    assert first(source, modules=data, **RANDOM) == ["+import random", "+random.seed(5)"]


def test_an_option_that_nothing_reads_becomes_the_seed():
    source = """
        import argparse, torch
        def parse():
            parser = argparse.ArgumentParser()
            parser.add_argument("--seed", type=int, default=3)
            return parser.parse_args()
        def main():
            options = parse()
            model = torch.nn.Linear(2, 2)  # <-
        if __name__ == "__main__":
            main()
    """
    text = text_of(patches(source, CAUSE, **TORCH)[0])
    assert "    options = parse()\n    torch.manual_seed(options.seed)\n" in text


@pytest.mark.parametrize(
    ("imports", "detail", "added"),
    [
        (
            "import lightning as L",
            "lightning.seed_everything(0, workers=True)",
            "L.seed_everything(0, workers=True)",
        ),
        ("from transformers import set_seed", "transformers.set_seed(0)", "set_seed(0)"),
        (
            "import keras, numpy\nnumpy.random.seed(S)",
            "keras.utils.set_random_seed(0)",
            "keras.utils.set_random_seed(S)",
        ),
    ],
)
def test_a_librarys_own_seeding_call_is_used(imports, detail, added):
    assert first(f"{imports}\nmodel = build()  # <-\n", **RANDOM | {"detail": detail}) == [
        f"+{added}"
    ]


@pytest.mark.parametrize(
    ("seeding", "added"), [("torch.manual_seed(5)", "5 + rank"), ("pass", "rank")]
)
def test_ranks_keep_streams_of_their_own(seeding, added):
    source = f"""
        import numpy as np, torch
        def run(rank):
            {seeding}
            np.random.rand()  # <-
        if __name__ == "__main__":
            torch.multiprocessing.spawn(run)
    """
    assert first(source, uses=RANKS, **NUMPY) == [f"+np.random.seed({added})"]
    for patch in patches(source, CAUSE, uses=RANKS, **NUMPY):
        assert patch.watched != patch.new, "a run must show that the ranks' seeds differ"


@pytest.mark.parametrize(
    ("before", "line", "patched"),
    [
        ("", "np.random.default_rng()", "np.random.default_rng(0)"),
        ("SEED = 3", "np.random.default_rng(None)", "np.random.default_rng(SEED)"),
        (
            "SEED = 3; np.random.default_rng(SEED)",
            "np.random.default_rng()",
            "np.random.default_rng(SEED + 1)",
        ),
        ("np.random.seed(7)", "np.random.RandomState()", "np.random.RandomState(8)"),
        ("random.seed(cfg.seed); cfg = load()", "random.Random()", "random.Random(cfg.seed + 1)"),
        ("", "np.random.Generator(np.random.PCG64())", "np.random.Generator(np.random.PCG64(0))"),
        ("", "random.Random(), random.Random()", "random.Random(0), random.Random(1)"),
        ("seed = 0", "random.Random(seed or None)", "random.Random(seed)"),
        (
            "seed = 0",
            "random.Random(seed) if seed else random.Random()",
            "random.Random(seed) if seed is not None else random.Random()",
        ),
    ],
)
def test_a_generator_gets_a_seed_that_no_other_has(before, line, patched):
    assert first(f"import random, numpy as np\n{before}\nrng = {line}  # <-\n")[1:] == [
        f"+rng = {patched}"
    ]


def test_each_caller_passes_another_seed():
    source = """
        import numpy as np
        SEED = 9
        class Noise:
            def __init__(self, size, seed=None):
                self.rng = np.random.default_rng(seed)  # <-
        train = Noise(1)
        test = Noise(2)
    """
    added = ["+train = Noise(1, seed=SEED)", "+test = Noise(2, seed=SEED + 1)"]
    assert first(source, uses=OFTEN)[2:] == added


REPEATED = {
    "a loop": "for fold in range(9):\n    result.append(np.random.default_rng().random())  # <-",
    "a loop without an index": "for _ in range(9):\n    rng = random.Random()  # <-\n    result.append(rng.random())",
    "two loops": "for a in range(3):\n    for b in range(3):\n        rng = random.Random()  # <-\n        result.append(rng.random())",
    "a function": "def noise():\n    return np.random.RandomState().rand()  # <-\nresult = [noise() for _ in range(9)]",
    "a loop in a function": "def draw():\n    for i in range(3):\n        rng = random.Random()  # <-\n        result.append(rng.random())\ndraw(); draw(); draw()",
    "an object": "class A:\n    def __init__(self, seed=None):\n        self.rng = random.Random(seed)  # <-\nresult = [A().rng.random() for _ in range(9)]",
    "a factory": "@dataclass\nclass A:\n    rng: object = field(default_factory=random.Random)\nresult = [A().rng.random() for _ in range(9)]  # <-",
    "reseeding after a fixed seed": "for _ in range(9):\n    random.seed(1)\n    random.seed()  # <-\n    result.append(random.random())",
}


@pytest.mark.parametrize("body", REPEATED.values(), ids=REPEATED)
def test_no_candidate_gives_repeated_calls_the_same_noise(body):
    imports = "import random\nfrom dataclasses import dataclass, field\nimport numpy as np\n"
    found = list(results_of(f"{imports}result = []\n{body}\n", uses=OFTEN))
    assert found
    for one, other in found:
        assert one == other
        assert len(set(one)) == 9


def test_a_call_that_a_short_run_saw_once_may_still_come_again():
    source = """
        import random
        def epoch():
            rng = random.Random()  # <-
            return rng.random()
        result = [epoch() for _ in range(3)]
    """
    (one, _), *_ = results_of(source, facts={"is_whole": False})
    assert len(set(one)) == 3


def test_a_call_in_a_loop_of_one_turn_may_come_again():
    source = """
        import random
        def epoch():
            rng = random.Random()  # <-
            return rng.random()
        result = [epoch() for _ in range(3)]
    """
    assert all(len(set(one)) == 3 for one, _ in results_of(source))


@pytest.mark.parametrize(
    ("body", "evidence"),
    [
        (
            "def set_seed(seed):\n    random.seed(seed)\nfor _ in range(3):\n    set_seed(0)\n    result.append(np.random.rand())  # <-",
            NUMPY,
        ),
        (
            "def noise(seed):\n    return random.Random(seed or None).random()  # <-\nresult = [noise(0) for _ in range(3)]",
            {},
        ),
        (
            "SEED = None\nfor _ in range(3):\n    result.append(random.Random(SEED).random())  # <-",
            {},
        ),
    ],
)
def test_a_seed_that_the_program_sets_in_a_loop_is_not_extended(body, evidence):
    found = list(results_of(f"import random, numpy as np\nresult = []\n{body}\n", **evidence))
    assert found and all(one == other and len(set(one)) == 3 for one, other in found)


def test_a_late_seed_does_not_move_above_what_changes_it():
    source = (
        "import torch\nargs.seed += offset()\nmodel = build()  # <-\ntorch.manual_seed(args.seed)\n"
    )
    assert "offset()\ntorch.manual_seed(args.seed)\nmodel" in text_of(
        patches(source, CAUSE, **TORCH)[0]
    )


def test_forked_workers_get_no_generator_of_ids_that_they_would_share():
    workers = [use(process=name, role="pool") for name in "ab"]
    assert not patches(
        "import uuid\ndef f():\n    return uuid.uuid4()  # <-\n", CAUSE, workers, source=SYSTEM
    )


def test_reseeding_is_removed_where_a_seed_holds_for_the_whole_run():
    source = "import random\nrandom.seed(1)\nfor _ in x:\n    random.seed()  # <-\n    random.shuffle(x)\n"
    assert first(source, uses=OFTEN) == ["-random.seed()"]


@pytest.mark.parametrize(
    ("line", "times", "patched"),
    [
        ("np.random.seed()", 1, "np.random.seed(torch.initial_seed() % 2**32)"),
        ("np.random.default_rng()", 2, "np.random.default_rng(torch.randint(2**62, ()).item())"),
    ],
)
def test_a_loaders_worker_takes_its_seed_from_pytorch(line, times, patched):
    source = f"import numpy as np, torch\ndef work(index):\n    {line}  # <-\n"
    assert first(source, uses=[use(role="loader", times=times)])[1:] == [f"+{patched}"]


def test_ids_stay_distinct_uuids_and_the_patch_says_what_they_lose():
    source = "import uuid\nresult = [uuid.uuid4() for _ in range(9)]  # <-\n"
    (one, other), *_ = results_of(source, source=SYSTEM, uses=OFTEN)
    assert one == other and len(set(one)) == 9 and {each.version for each in one} == {4}
    assert "must not serve as secrets" in patches(source, CAUSE, source=SYSTEM)[0].notes[0]


def test_entropy_gives_way_only_where_it_is_a_seed():
    seeding = "import os, random\nrandom.seed(int.from_bytes(os.urandom(4), 'big'))  # <-\n"
    assert first(seeding, source=SYSTEM)[2:] == ["+import random", "+random.seed(0)"]
    for line, source in [
        ("key = os.urandom(16)", SYSTEM),
        ("mask_seed = os.urandom(32).hex(); hmac.new(mask_seed)", SYSTEM),
        ("password = random.SystemRandom().choices(letters, k=9)", SYSTEM),
        ("seed = secrets.randbits(32)", SECRETS),
    ]:
        assert not patches(f"import os, random, secrets\n{line}  # <-\n", CAUSE, source=source)


def test_dropout_that_stays_on_is_seeded_and_named():
    source = "import torch.nn.functional as F\ny = F.dropout(x, 0.3)  # <-\n"
    patch = patches(source, CAUSE, **TORCH)[0]
    assert "F.dropout(x, 0.3)" in text_of(patch)
    assert "training=self.training" in patch.notes[0]
