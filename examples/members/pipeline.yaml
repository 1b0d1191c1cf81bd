# rowgate run examples/members/pipeline.yaml --input examples/members/members.json
name: members
stages:
  - id: validate
    component: schema_validate
    config:
      data: "{{ input.records }}"
      schema:
        type: array
        items:
          type: object
          required: [id, email]
          properties:
            email: {type: string, format: email}
            age: {type: integer, minimum: 0}
            status: {enum: [active, paused, left]}
            points: {type: number, minimum: 0}

  - id: tidy
    component: json_transform
    depends_on: [validate]
    config:
      data: "{{ stages.validate.output.data }}"
      expression: "[].{id: id, email: email, adult: age >= `18`, status: status || 'paused', points: points || `0`}"

  # These two run at the same time.
  - id: active
    component: filter
    depends_on: [tidy]
    config: {items: "{{ stages.tidy.output }}", condition: "item.status == 'active'"}
  - id: high-value
    component: filter
    depends_on: [tidy]
    config: {items: "{{ stages.tidy.output }}", condition: item.points >= 500}

  - id: summary
    component: json_transform
    depends_on: [active, high-value]
    config:
      data:
        all: "{{ stages.tidy.output }}"
        active: "{{ stages.active.output }}"
        best: "{{ stages.high-value.output }}"
      expression: "{members: length(all), active: length(active), high_value: length(best), points: sum(all[].points)}"

output:
  valid_records: "{{ stages.tidy.output }}"
  active_users: "{{ stages.active.output }}"
  high_value_users: "{{ stages.high-value.output }}"
  summary: "{{ stages.summary.output }}"
