"""A long recording costs the program no memory."""


def test_the_recorder_keeps_no_tensor_alive_and_does_not_grow(project):
    project.write("""
        import gc, sys, weakref, torch
        model = torch.nn.Linear(4, 4)
        data = torch.randn(20_000, 4)

        gc.disable()
        hidden = model(data)
        hidden.sum().backward()
        references = weakref.ref(hidden), weakref.ref(hidden.untyped_storage())
        del hidden
        assert [reference() for reference in references] == [None, None]

        most = [0, 0]
        for step in range(10_000):  # new views, shapes and autograd nodes without end
            model(data[step]).sum().backward()
            torch.zeros(step).sum().item()
            if step % 25 == 0:
                most[step // 5000] = max(most[step // 5000], sys.getallocatedblocks())
        print(*most)
    """)
    done = project.run("samebits", "record", "-o", "trace", "python", "train.py")
    assert done.returncode == 0, done.stderr
    earlier, later = map(int, done.stdout.split())
    assert later - earlier < 4000  # less than one object a step
