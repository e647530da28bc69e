FROM python:3.11-slim-trixie AS build
WORKDIR /source
RUN python -m venv /opt/spillway
COPY requirements.txt .
RUN /opt/spillway/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN /opt/spillway/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-trixie
# The client programs are for `spillway backup` and `spillway restore`.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home spillway
COPY --from=build /opt/spillway /opt/spillway
ENV PATH=/opt/spillway/bin:$PATH PYTHONUNBUFFERED=1
USER spillway
WORKDIR /home/spillway
EXPOSE 8000
ENTRYPOINT ["spillway"]
CMD ["web", "--host", "0.0.0.0"]
