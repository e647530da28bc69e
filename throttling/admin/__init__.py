from throttling.admin import suppression
