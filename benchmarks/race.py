"""Run one row: find the optimum, calibrate the peers, and time everyone."""

import math

import numpy as np

from . import cache
from .accuracy import ALLOWED_GAP, gap
from .contender import Contender
from .environments import Failure, TooSlow, ask, version
from .rows import Race
from .worker import STEP


def _cap(seconds: float) -> float:
    """A peer that takes this long cannot beat one that took `seconds`, even from cold."""
    return 3 * seconds + 5


class Calibration:
    """A row's best known optimum and each peer's tolerance, kept between runs."""

    def __init__(self, row: Race) -> None:
        self.row = row
        self.file = f"calibration/{row.name}"
        self.known = cache.read(self.file) or ask("solve_tightly", row, row.peers[0].environment)
        self.tolerances = self.known.setdefault("tolerances", {})
        self._save()

    def _save(self) -> None:
        cache.write(self.file, self.known)

    def reached_by(self, objective: list[float]) -> bool:
        """Whether an answer is close enough. A better one becomes the optimum."""
        self.known["optimum"] = np.fmin(self.known["optimum"], objective).tolist()
        self._save()
        return gap(objective, self.known["optimum"]) <= ALLOWED_GAP[self.row.objective]

    def tolerance(self, peer: Contender) -> float:
        key = f"{peer.name} {version(peer)}"
        if key not in self.tolerances:
            goal = {"optimum": self.known["optimum"], "cap": _cap(self.known["seconds"])}
            try:
                found = ask("calibrate", self.row, peer.environment, name=peer.name, **goal)
            except TooSlow as failure:
                found = str(failure)
            self.tolerances[key] = found or "does not reach the optimum"
            self._save()
        if isinstance(self.tolerances[key], str):
            raise Failure(self.tolerances[key])
        return self.tolerances[key]

    def tighten(self, peer: Contender) -> None:
        self.tolerances[f"{peer.name} {version(peer)}"] /= STEP
        self._save()


def _time_peer(row: Race, peer: Contender, calibration: Calibration | None, rival: float) -> dict:
    patience = {"cap": _cap(rival), "rival": rival} if rival < math.inf else {}
    # A calibrated peer can still miss: some shuffle, and the optimum known may have improved.
    for _ in range(4):
        tolerance = calibration.tolerance(peer) if calibration else None
        reply = ask("time", row, peer.environment, name=peer.name, tolerance=tolerance, **patience)
        if not calibration or calibration.reached_by(reply["objective"]):
            return {"seconds": reply["seconds"], "tolerance": tolerance}
        calibration.tighten(peer)
    raise Failure("does not reach the optimum")


def calibrate_peers(row: Race, fastest_only: bool) -> dict:
    """Install and calibrate each peer, and say how that went."""
    calibration = Calibration(row) if row.objective else None
    favourite = cache.read("fastest").get(row.name) if fastest_only else None
    outcomes = {}
    for peer in [peer for peer in row.peers if peer.name == favourite] or row.peers:
        try:
            outcomes[peer.name] = calibration.tolerance(peer) if calibration else version(peer)
        except Failure as failure:
            outcomes[peer.name] = str(failure)
    return outcomes


def time_peers(row: Race, fastest_only: bool) -> dict:
    """The last run's fastest goes first, so that the others can be cut short or left out."""
    calibration = Calibration(row) if row.objective else None
    favourite = cache.read("fastest").get(row.name)
    results, fastest = {}, math.inf
    for peer in sorted(row.peers, key=lambda peer: peer.name != favourite):
        try:
            result = _time_peer(row, peer, calibration, fastest)
        except Failure as failure:
            results[peer.name] = {"failure": str(failure)}
            continue
        results[peer.name] = result | {"package": f"{peer.package} {version(peer)}"}
        if result["seconds"] < fastest:
            fastest = result["seconds"]
            cache.write("fastest", cache.read("fastest") | {row.name: peer.name})
        if fastest_only and peer.name == favourite:
            break
    return results


def time_ours(row: Race) -> dict:
    try:
        result = ask("time", row, name="logitkit")
    except Failure as failure:
        return {"failure": str(failure)}
    if row.objective:
        calibration, objective = Calibration(row), result.pop("objective")
        result["inaccurate"] = not calibration.reached_by(objective)
        result["gap"] = gap(objective, calibration.known["optimum"])
    return result
