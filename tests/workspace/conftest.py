import pytest

from tests.workspace.helpers import Run, commit, put


@pytest.fixture
def project(tmp_path):
    """A small git repository, at a path with a space and an accent."""
    root = tmp_path / "mon projét"
    put(
        root,
        {
            "app.py": "one\ntwo\nthree\nfour\nfive\n",
            "docs/guide.md": "# Guide\n",
            ".gitignore": "*.log\nbuild/\n.env\n",
        },
    )
    commit(root)
    return root


@pytest.fixture
def launch(paths, project):
    return lambda root=project, **options: Run(paths, root, **options)


@pytest.fixture
def run(launch):
    return launch()
