"""Where SagaFlow keeps its files."""

import os
from pathlib import Path
from typing import NamedTuple


class Paths(NamedTuple):
    config: Path
    data: Path
    logs: Path
    cache: Path
    inbox: Path

    @classmethod
    def under(cls, root: Path) -> "Paths":
        root = root.expanduser().absolute()
        return cls(root, root / "data", root / "logs", root / "cache", root / "INBOX.md")

    @classmethod
    def default(cls) -> "Paths":
        if root := os.environ.get("SAGAFLOW_ROOT"):
            return cls.under(Path(root))
        from platformdirs import PlatformDirs

        dirs = PlatformDirs("sagaflow", appauthor=False)
        inbox = Path.home() / ".sagaflow" / "INBOX.md"
        return cls(dirs.user_config_path, dirs.user_data_path, dirs.user_log_path, dirs.user_cache_path, inbox)

    @property
    def folders(self) -> tuple[Path, ...]:
        """Every folder of SagaFlow's own. Agents never see these."""
        return (self.config, self.data, self.logs, self.cache, self.inbox.parent)

    @property
    def settings_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def user_skills(self) -> Path:
        return self.config / "skills"

    @property
    def key_file(self) -> Path:
        return self.data / "sealing.key"

    @property
    def store_file(self) -> Path:
        return self.data / "store.db"

    def run_folder(self, run_id: str) -> Path:
        """Holds the report, the other artifacts and the patch."""
        return self.data / "runs" / run_id

    def create(self) -> None:
        for folder in self.folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Replace the file, so that a reader or a crash sees either all of the old content or all of the new."""
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
