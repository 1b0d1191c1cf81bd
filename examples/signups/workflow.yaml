# rowgate run examples/signups/workflow.yaml --input examples/signups/monday.json
# With tuesday.json the gate fails, and the alert runs in place of the count.
name: Sign-ups
slug: signups

validations:
  - {name: Reachable, slug: reachable, rule_type: not_null, field: email, threshold: 0.75}

code_blocks:
  - slug: unpack
    language: python
    code: |
      def main(export):
          return export["signups"]
  - slug: by-plan
    language: sql
    code: select plan, count(email) as reachable from input group by plan order by plan
  - slug: alert
    language: bash
    code: echo "too few sign-ups can be reached" >&2

nodes:
  - {id: unpack, type: codeblock, component_ref: unpack}
  - {id: gate, type: validation, component_ref: reachable}
  - {id: count, type: codeblock, component_ref: by-plan}
  - {id: alert, type: codeblock, component_ref: alert}

edges:
  - {source: unpack, target: gate}
  - {source: gate, target: count, condition: valid}
  - {source: gate, target: alert, condition: not valid}
