from helpers import causes


def test_a_race_in_a_compiled_region_is_found_at_its_line(project):
    project.write("""
        import torch

        torch.manual_seed(0)
        table, rows = torch.randn(5000, 64, requires_grad=True), torch.randint(5000, (200_000,))
        weights = torch.randn(200_000, 64)

        def pick(values):
            return values[rows]  # racy

        @torch.compile
        def loss():
            return (pick(table.tanh()) * weights).sin().sum()

        optimizer = torch.optim.SGD([table], lr=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
    """)
    report = project.check("--runs", "4")
    assert causes(report) == [("racy-kernel", project.line("racy"))]
    assert report["fix"]["verified"]
