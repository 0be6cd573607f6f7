"""Written files are compared by what they hold."""

import pytest

from samebits.diagnose.outputs import field_of, summary_of

START = "t = time.perf_counter(); work(); dt = time.perf_counter() - t\n"
FRESH = "import uuid; out = f'runs/{uuid.uuid4().hex[:8]}-1'; os.makedirs(out)\n"
KEYS = "dict(sorted({'a': 1, 'x': V, 'y': dt}.items(), reverse=R > 1))"

# In each, `V` is a result. Beside the source stands the place at which it shows.
SHAPES = {
    "text": ("with open('f.txt', 'w') as f: f.write('a\\n'); f.write(f'{V} {dt}')", "line 2"),
    "pathlib": ("import pathlib; pathlib.Path('f').write_text(f'{V} {dt}')", "line 1"),
    "json": (f"import json; json.dump({KEYS}, open('f.json', 'w'))", "x"),
    "csv": (
        "import csv\nf = open('f.csv', 'w'); w = csv.writer(f)\n"
        "w.writerow('ab'); w.writerow([dt, V]); f.close()",
        "line 2",
    ),
    "appended": (
        "new = not os.path.exists('f.csv')\nwith open('f.csv', 'a') as f:\n"
        "    if new: f.write('a,seconds\\n')\n    f.write(f'{V},{dt}\\n')",
        "line 1",
    ),
    "renamed": ("open(f'{R}.tmp', 'w').write(str(V)); os.replace(f'{R}.tmp', 'f')", "line 1"),
    "run folder": (FRESH + "open(f'{out}/f', 'w').write(f'{V} in {out}')", "line 1"),
    "pickle": (f"import pickle; pickle.dump([{{'p', 'q', 'r'}}, {KEYS}], open('f', 'wb'))", "1/x"),
    "object": (
        "import pickle, types; o = types.SimpleNamespace()\no.x, o.y = V, dt\n"
        "pickle.dump(o, open('f', 'wb'))",
        "x",
    ),
    "gzip": ("import gzip; gzip.GzipFile('f.gz', 'w', mtime=R * 9).write(b'%f' % V)", "line 1"),
    "zip": (
        "import zipfile\nwith zipfile.ZipFile('f.zip', 'w') as z:\n"
        "    z.writestr(zipfile.ZipInfo('a.txt', (1990 + int(R), 1, 1, 0, 0, 0)), str(V))",
        "a.txt/line 1",
    ),
    "tar": (
        FRESH + "import shutil; open(f'{out}/a.txt', 'w').write(str(V))\n"
        "shutil.make_archive('f', 'gztar', base_dir=out[5:], root_dir='runs'); shutil.rmtree(out)",
        "a.txt/line 1",
    ),
    "npz": ("import numpy as np; np.savez('f', b=[1], x=[V], seconds=[dt])", "x.npy"),
    "measurements alone": ("import numpy as np; np.save('a', [dt])\nnp.save('b', [V])", None),
    "database": (
        "import sqlite3; db = sqlite3.connect('f.db')\n"
        "db.execute('create table if not exists t (id integer primary key, x, seconds)')\n"
        "db.execute('insert into t (x, seconds) values (?, ?)', (V, dt)); db.commit()",
        "t/row 1 from the end/x",
    ),
    "long": (
        "with open('f', 'w') as f:\n"
        "    for n in range(3500): f.write(f'{V if n == 3200 else n} {dt}\\n')",
        "lines 3001 to 3500",
    ),
    "filled by a callee": (
        "import json\ndef score(results): results['x'] = V\nr = {'y': dt}\nscore(r)\n"
        "json.dump(r, open('f.json', 'w'))",
        "x",
    ),
    "lent to a callee": (
        "def more(f): print(V, file=f)\nwith open('f', 'w') as f:\n"
        "    f.write(f'took {dt}\\n')\n    more(f)",
        "line 2",
    ),
    "added to the arguments": (
        "import argparse, json\nargs = argparse.ArgumentParser().parse_args([])\nargs.best = V\n"
        "json.dump(vars(args), open('f.json', 'w'))",
        "best",
    ),
    "growing row": (
        "import csv\nwith open('f.csv', 'w') as f:\n    w = csv.writer(f); w.writerow('abc')\n"
        "    row = [V]; row.extend([1, dt]); w.writerow(row)",
        "line 2",
    ),
    "shuffled constants": (
        "import json, random\nwords = list('abcdefgh')\nrandom.Random(V).shuffle(words)\n"
        "json.dump({'x': ''.join(words), 'y': dt}, open('f.json', 'w'))",
        "x",
    ),
    "chosen constants": (
        "import json\nnames = ['a', 'b']\nchosen = [names[i] for i in [int(V)]]\n"
        "json.dump({'x': chosen, 'y': dt}, open('f.json', 'w'))",
        "x/0",
    ),
    "chart": ("open('f', 'w').write(f'{V} [=====]')", "line 1"),
    "beside a log": (
        "import logging; logging.basicConfig(filename='f'); logging.warning('a')\n"
        "open('f', 'a').write(str(V))",
        "line 2",
    ),
    "objects that all refer to each other": (
        "import pickle, types\nall = [types.SimpleNamespace(x=V) for _ in range(30)]\n"
        "for each in all: each.z = list(all)\npickle.dump(all[0], open('f', 'wb'))",
        "x",
    ),
    "only like a pickle": ("open('f', 'wb').write(b'\\x80\\x04%f' % V)", None),
    "removed": (
        "open('a', 'w').write(str(R)); os.remove('a'); print(V, file=open('b', 'w'))",
        "line 1",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_a_result_makes_files_differ_and_its_place_is_named(programs, shape):
    source, place = SHAPES[shape]
    assert programs.mismatches(START + "V = float('0.5')\n" + source) == []
    (found,) = programs.mismatches(START + "V = R\n" + source)
    assert field_of(found).place == place


def test_a_pickle_is_read_without_running_it(programs, project):
    source = """
        import pickle
        class Trap:
            def __reduce__(self): return os.mkdir, (f"ran-{R}",)
        pickle.dump(Trap(), open("f.pkl", "wb"))
    """
    assert programs.mismatches(source)
    assert not list(project.folder.glob("ran-*"))


def test_one_file_more_is_a_difference_but_a_cache_is_not(programs):
    (found,) = programs.mismatches("for n in range(int(R) + 1): open(f'{n}.txt', 'w').write('a')")
    assert summary_of(found) == "only the second run writes 1.txt"
    cache = "try: open('c')\nexcept OSError: print('building'); open('c', 'w').write(str(R))"
    assert not programs.mismatches(cache)


@pytest.mark.parametrize(
    ("glob", "is_ignored"),
    [("*.txt", True), ("a.txt", True), ("out", True), ("./out/", True), ("-", False), ("a", False)],
)
def test_files_can_be_ignored(programs, glob, is_ignored):
    source = "os.makedirs('out', exist_ok=True); open('out/a.txt', 'w').write(str(R))"
    assert bool(programs.mismatches(source, ignored=[glob])) != is_ignored
