"""Enrichment as Celery's manual would build it: a task, a vendor call and a PATCH for each contact."""

import os
from typing import Any

import httpx
from celery import Celery, Task
from celery.signals import worker_ready

app = Celery(broker=os.environ["REDIS_URL"].replace("unix://", "redis+socket://"))
vendor = httpx.Client(base_url=os.environ["VENDOR_URL"], headers={"X-Api-Key": os.environ["VENDOR_KEY"]})
hubspot = httpx.Client(
    base_url=os.environ["HUBSPOT_API_URL"], headers={"Authorization": f"Bearer {os.environ['HUBSPOT_TOKEN']}"}
)


@worker_ready.connect
def announce(**details: Any) -> None:
    print("Ready.", flush=True)


@app.task(name="enrich", bind=True, rate_limit=os.environ["VENDOR_LIMIT"] or None, max_retries=None)
def enrich(task: "Task[Any, None]", contact_id: str, email: str) -> None:
    answer = vendor.get("/person/enrich", params={"email": email, "titlecase": "true"})
    if answer.status_code == 429:
        raise task.retry(countdown=1)
    person = answer.raise_for_status().json()["data"]
    values = {"jobtitle": person["job_title"], "company": person["job_company_name"]}
    hubspot.patch(
        f"/crm/objects/2026-09/contacts/{contact_id}", json={"properties": values}
    ).raise_for_status()
