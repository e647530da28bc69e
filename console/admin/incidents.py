"""The sentinel's incident page, with what only the gates know: who was let through, and who is held."""

from django.contrib import admin
from django.urls import reverse

from core.reports import Figure, Notice
from sentinel.admin import incidents
from sentinel.models import Incident
from throttling.models import Arrival
from throttling.rules.outcomes import State
from throttling.selectors import incident_numbers

admin.site.unregister(Incident)


@admin.register(Incident)
class IncidentAdmin(incidents.IncidentAdmin):
    def notices(self, incident: Incident) -> list[Notice]:
        notices = super().notices(incident)
        if Arrival.objects.filter(incident=incident, state=State.QUARANTINED).exists():
            triage = reverse("admin:throttling_triage", query={"incident": incident.pk})
            detail = "They wait in their workflow until you release or discard them."
            notices.append(Notice("warning", "Triage the held contacts", detail, triage))
        return notices

    def figures(self, incident: Incident) -> list[Figure]:
        figures = incident_numbers(incident_id=incident.pk)
        # Zeros would suggest that nothing got through a workflow that has no gate to count at.
        is_ungated = incident.source == Incident.Source.POLL and not any(each.value for each in figures)
        return [] if is_ungated else figures
