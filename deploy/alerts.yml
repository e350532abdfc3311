# Prometheus rules for a scrape job called `shortlist`. docs/operations.md says what to do about each.
groups:
  - name: shortlist
    rules:
      - alert: ShortlistDown
        expr: up{job="shortlist"} == 0 or absent(up{job="shortlist"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: A Shortlist server does not answer.}

      - alert: ShortlistErrors
        expr: >
          sum(rate(shortlist_request_seconds_count{status=~"5.."}[5m]))
          / sum(rate(shortlist_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: "More than 1% of calls fail, from overload or because the store cannot be written."}

      - alert: ShortlistDegraded
        expr: sum(rate(shortlist_degraded_lists_total[5m])) / sum(rate(shortlist_lists_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: More than 1% of lists are made without the user's history.}

      - alert: ShortlistLogLag
        expr: shortlist_log_lag_seconds > 30
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A worker is behind the log, so its stock and trends are old."}

      - alert: ShortlistSlow
        expr: >
          histogram_quantile(0.99, sum by (le) (rate(shortlist_request_seconds_bucket{call=~".* /v1/recommend"}[5m])))
          > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: One list in a hundred takes more than 50 ms.}

      - alert: ShortlistVersionOld
        expr: shortlist_version_age_seconds > 50 * 3600
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: Two nightly rebuilds have failed or been refused.}

      - alert: ShortlistVersionNotLoaded
        expr: shortlist_version_behind == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: A worker cannot load the promoted version and serves an earlier one.}

      - alert: ShortlistNoEvents
        expr: sum(increase(shortlist_events_total[6h])) == 0 and sum(increase(shortlist_lists_total[6h])) > 100
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Lists are asked for, but no events arrive."}
