"""SagaFlow's terminal dashboard."""


def main() -> None:
    from sagaflow_tui.command import run

    run()
