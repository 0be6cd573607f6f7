import pytest
from editing import changed_lines, patches

from samebits.causes.autotuning.inside import CUDNN, INDUCTOR, TRITON


@pytest.mark.parametrize(
    ("source", "text", "added"),
    [
        (CUDNN, "cudnn.benchmark = args.fast  # <-", "cudnn.benchmark = False"),
        (CUDNN, "t = Trainer(benchmark=True)  # <-", "t = Trainer(benchmark=False)"),
        (INDUCTOR, "m = torch.compile(m)  # <-", "torch._inductor.config.deterministic = True"),
        (
            TRITON,
            "@triton.autotune(configs=a + b, key=[])  # <-\n@triton.jit\ndef kernel(): pass",
            "@triton.autotune(configs=(a + b)[:1], key=[])",
        ),
        (TRITON, "liger.rms_norm(x)  # <-", "samebits.deterministic()"),
    ],
)
def test_the_first_candidate_turns_the_tuner_off(source, text, added):
    first = patches(f"import torch\n\n{text}\n", cause="autotuning", source=source)[0]
    assert f"+{added}" in changed_lines(first)
