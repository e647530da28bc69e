release: spillway migrate
web: spillway web --host 0.0.0.0
worker: spillway worker
beat: spillway beat
