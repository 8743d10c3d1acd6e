"""The daemon's state, read from its leases alone. Temporal's own list of pollers shows the dead for minutes."""

from sagaflow.daemon.leases import Lease
from sagaflow.domain.health import DaemonStatus
from sagaflow.domain.paths import Paths


def daemon_status(paths: Paths) -> DaemonStatus:
    supervisor, server, worker = (Lease(paths, name).holder() or {} for name in ("supervisor", "server", "worker"))
    connected = worker.get("external") or (server and server.get("address") == worker.get("address"))
    ready = bool(worker.get("ready") and connected)
    return DaemonStatus(
        supervisor_pid=supervisor.get("pid"),
        worker_pid=worker.get("pid"),
        server_pid=server.get("pid"),
        address=server.get("address") or (worker.get("address") if worker.get("external") else None),
        ready=ready,
        problem=supervisor.get("problem", "") if not ready else "",
    )
