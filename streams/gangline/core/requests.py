"""Carry out requests, once each."""

from gangline.core.health.faults import judge_again
from gangline.core.health.repairs import release, reset_by_hand
from gangline.core.health.service import set_service
from gangline.core.health.silence import confirm_outage
from gangline.core.jobs import orders
from gangline.core.reservations.requests import answer_booking
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model import requests as r


def answer(turn: Turn, request: r.JobRequest | r.AdminRequest) -> None:
    if request.request in turn.state.answers:
        turn.emit(e.InputIgnored(f"request {request.request} was answered before"))
        return
    job = refusal = None
    match request:
        case r.SubmitJob():
            job, refusal = orders.submit(turn, request)
        case r.CancelJob() | r.UpdateJob() | r.RequeueJob():
            job, refusal = request.job, orders.carry_out(turn, request)
        case r.AddReservation() | r.UpdateReservation() | r.DeleteReservation():
            refusal = answer_booking(turn, request)
        case r.SetService() | r.ResetDevice() | r.Release() if request.node not in turn.state.nodes:
            refusal = f"no node is named {request.node}"
        case r.SetService():
            set_service(turn, request)
        case r.ResetDevice():
            refusal = reset_by_hand(turn, turn.state.nodes[request.node], request.device)
        case r.Release():
            release(turn, turn.state.nodes[request.node], request.device, request.user)
        case r.ConfirmOutage():
            refusal = confirm_outage(turn)
        case r.NoteRestore():
            turn.emit(e.PoolRestored(request.skip, turn.now // 1000))
        case r.IssueToken():
            turn.emit(e.TokenChanged(request.grant.id, request.grant))
        case r.RevokeToken() if request.id not in turn.state.tokens:
            refusal = f"no token has the id {request.id}"
        case r.RevokeToken():
            turn.emit(e.TokenChanged(request.id, None))
        case r.ApplyPolicy():
            turn.emit(e.PolicyChanged(request.policy))
            for name in sorted(name for name, node in turn.state.nodes.items() if node.faults):
                judge_again(turn, turn.state.nodes[name])
                turn.nodes[name] = None
            turn.reordered = True
    turn.emit(e.RequestAnswered(request.request, job, refusal))
