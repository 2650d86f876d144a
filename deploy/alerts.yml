# Prometheus alert rules for Fitline. They expect the scrape job to be named "fitline".
groups:
  - name: fitline
    rules:
      - alert: FitlineDown
        expr: up{job="fitline"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Fitline at {{ $labels.instance }} cannot be scraped."

      - alert: FitlineServerErrors
        expr: |
          sum by (instance) (rate(fitline_errors_total{status=~"5..", route=~"/predict|/score|/invocations|.*/infer"}[5m]))
            / sum by (instance) (rate(fitline_requests_total{route=~"/predict|/score|/invocations|.*/infer"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of prediction requests to {{ $labels.instance }} fail. Read its log."

      - alert: FitlineRefusingRows
        expr: |
          sum by (model) (rate(fitline_errors_total{status=~"400|422", model!=""}[10m]))
            / sum by (model) (rate(fitline_requests_total{model!=""}[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} refuses {{ $value | humanizePercentage }} of requests. Look for a new category or a renamed column."

      - alert: FitlineSlowPredictions
        expr: |
          histogram_quantile(0.99, sum by (model, le) (rate(fitline_request_duration_seconds_bucket{model!="", route!="/score"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of requests to {{ $labels.model }} take over {{ $value | humanizeDuration }}."

      - alert: FitlineDrift
        expr: max by (model, feature) (fitline_drift_feature_drifted) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feature }} has drifted from what {{ $labels.model }} was trained on."

      - alert: FitlineAccuracyDecayed
        expr: max by (model) (fitline_accuracy_decayed) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} misses by much more than training expected. Run `fitline accuracy {{ $labels.model }}`."

      - alert: FitlineJournalFailing
        expr: fitline_journal_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write the journal of {{ $labels.model }}. Check the store's space and permissions."

      - alert: FitlineStoreUnreachable
        expr: fitline_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the store. It serves the versions that it has loaded."

      - alert: FitlineModelFailing
        expr: fitline_model_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The live version of {{ $labels.model }} cannot be loaded. GET /models says why."

      - alert: FitlineJobsWaiting
        expr: fitline_jobs{state="queued"} > 0 and ignoring (state) fitline_jobs{state="running"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Training jobs are queued and none is running. Start a trainer with `fitline worker`."
