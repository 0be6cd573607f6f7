import pytest


@pytest.fixture
def one_thread():
    """Keep PyTorch to one thread. Its threads wait long for each other when the cores are busy."""
    import torch  # which the environment of `others_test_` files lacks

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
