# For `promtool test rules`. Instance "sick" must raise every alert, and "well" none.
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="fitline", instance="sick"}', values: 0x60}
      - {series: 'fitline_requests_total{instance="sick", route="/predict", model="sick"}', values: 0+100x60}
      - {series: 'fitline_errors_total{instance="sick", route="/predict", model="sick", status="503"}', values: 0+5x60}
      - {series: 'fitline_errors_total{instance="sick", route="/predict", model="sick", status="422"}', values: 0+10x60}
      - {series: 'fitline_request_duration_seconds_bucket{route="/predict", model="sick", le="0.25"}', values: 0+50x60}
      - {series: 'fitline_request_duration_seconds_bucket{route="/predict", model="sick", le="1.0"}', values: 0+100x60}
      - {series: 'fitline_request_duration_seconds_bucket{route="/predict", model="sick", le="+Inf"}', values: 0+100x60}
      - {series: 'fitline_drift_feature_drifted{model="sick", feature="area", kind="number"}', values: 1x60}
      - {series: 'fitline_accuracy_decayed{model="sick"}', values: 1x60}
      - {series: 'fitline_journal_failing{model="sick"}', values: 1x60}
      - {series: 'fitline_store_up{instance="sick"}', values: 0x60}
      - {series: 'fitline_model_failing{model="sick"}', values: 1x60}
      - {series: 'fitline_jobs{instance="sick", state="queued"}', values: 2x60}
      - {series: 'fitline_jobs{instance="sick", state="running"}', values: 0x60}

      - {series: 'up{job="fitline", instance="well"}', values: 1x60}
      - {series: 'fitline_requests_total{instance="well", route="/predict", model="well"}', values: 0+100x60}
      - {series: 'fitline_errors_total{instance="well", route="/predict", model="well", status="422"}', values: 0+2x60}
      - {series: 'fitline_request_duration_seconds_bucket{route="/predict", model="well", le="0.1"}', values: 0+100x60}
      - {series: 'fitline_request_duration_seconds_bucket{route="/predict", model="well", le="+Inf"}', values: 0+100x60}
      - {series: 'fitline_drift_feature_drifted{model="well", feature="sold", kind="date"}', values: 0x60}
      - {series: 'fitline_accuracy_decayed{model="well"}', values: 0x60}
      - {series: 'fitline_journal_failing{model="well"}', values: 0x60}
      - {series: 'fitline_store_up{instance="well"}', values: 1x60}
      - {series: 'fitline_model_failing{model="well"}', values: 0x60}
      - {series: 'fitline_jobs{instance="well", state="queued"}', values: 2x60}
      - {series: 'fitline_jobs{instance="well", state="running"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="FitlineDown"}', value: 1}
          - {labels: '{alertname="FitlineServerErrors"}', value: 1}
          - {labels: '{alertname="FitlineRefusingRows"}', value: 1}
          - {labels: '{alertname="FitlineSlowPredictions"}', value: 1}
          - {labels: '{alertname="FitlineDrift"}', value: 1}
          - {labels: '{alertname="FitlineAccuracyDecayed"}', value: 1}
          - {labels: '{alertname="FitlineJournalFailing"}', value: 1}
          - {labels: '{alertname="FitlineStoreUnreachable"}', value: 1}
          - {labels: '{alertname="FitlineModelFailing"}', value: 1}
          - {labels: '{alertname="FitlineJobsWaiting"}', value: 1}
      - expr: ALERTS{instance="well"} or ALERTS{model="well"}
        eval_time: 45m
        exp_samples: []
