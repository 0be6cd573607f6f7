"""What a check's protection adds to a program's work on files."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SAMEBITS = Path(sys.executable).with_name("samebits")
FILES, MEGABYTES = 2000, 500
PROGRAM = f"""
import json, os, subprocess, sys, time
def each(work, count={FILES}):
    began = time.perf_counter()
    for number in range(count):
        work(number)
    return (time.perf_counter() - began) / count
def put(name, content=b"x" * 1000):
    with open(name, "wb") as file:
        file.write(content)
stream, large = os.open("stream", os.O_WRONLY | os.O_CREAT), b"y" * ({MEGABYTES} << 20)
seconds = {{
    "read a small file": each(lambda n: open(f"{{n}}").read()),
    "write to an open file": each(lambda n: os.write(stream, b"x")),
    "create a small file": each(lambda n: put(f"new-{{n}}")),
    "overwrite a small file": each(lambda n: put(f"{{n}}")),
    "overwrite {MEGABYTES} MB": each(lambda n: put("large", large), 1),
    "start a program": each(lambda n: subprocess.run("true"), 200),
}}
json.dump(seconds, open("seconds", "w"))
"""


def seconds(*start):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            Path(folder, str(number)).write_bytes(b"x" * 1000)
        Path(folder, "large").write_bytes(b"x" * (MEGABYTES << 20))
        subprocess.run([*start, sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True)
        return json.loads(Path(folder, "seconds").read_text())


# A whole check would go on to experiments, and hold still the clock that the program times with.
rounds = [(seconds(), seconds(SAMEBITS, "check", "--quick", "--")) for _ in range(5)]
print(f"{'milliseconds, median':28}{'plain':>10}{'checked':>10}")
for name in rounds[0][0]:
    plain, checked = (sorted(each[side][name] for each in rounds)[2] * 1000 for side in (0, 1))
    print(f"{name:28}{plain:10.4f}{checked:10.4f}")
