# In a copy of this folder:
#   sqlite3 shop.db < shop.sql
#   rowgate run nightly.yaml --var day=2027-01-03
# The next day fails its gate, loads nothing, and adds a line to alerts.jsonl.
name: nightly

connections:
  shop: sqlite:shop.db   # or postgres://etl:${SHOP_PASSWORD}@db/shop
  mart: sqlite:mart.db

validations:
  - code: TAKINGS
    kind: aggregate
    left: "shop#select amount as takings from sales where sold = ${day} and amount <> 'void'"
    right: "mart#select takings from daily where day = ${day}"
    measures: [sum(takings)]

actions:
  - {code: ALERT, command: [sh, -c, cat >> alerts.jsonl]}   # or webhook: ${SLACK_WEBHOOK}

stages:
  - id: gate
    component: check
    config:
      data: "shop#select * from sales where sold = ${day}"
      rejects: rejects-${day}.csv
      contract:
        name: sales
        threshold: 0.8
        fields:
          id: {type: int, required: true, unique: true}
          store: {type: int, required: true}
          sold: {type: date, required: true}
          amount: {type: "decimal(10,2)", required: true, min: 0}

  - id: by-city
    component: sql
    depends_on: [gate]
    config:
      tables: {sales: "{{ stages.gate.output.clean }}", stores: shop#stores}
      query: |
        select sold as day, city, count(*) as sales, sum(amount) as takings
        from sales left join stores on stores.id = sales.store
        group by sold, city
        order by city

  - id: load
    component: load
    depends_on: [by-city]
    config: {data: "{{ stages.by-city.output }}", out: mart#daily, replace_where: "day = ${day}"}

  - id: prove
    component: reconcile
    depends_on: [load]
    config: {code: TAKINGS}

  - id: alert
    component: action
    depends_on: [prove]
    run_on: failure
    config: {code: ALERT}

output: "{{ stages.by-city.output }}"
