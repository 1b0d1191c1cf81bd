name: orders
fields:
  order_id: {type: int, required: true, unique: true}
  status: {type: string, normalize: [trim, lower], one_of: [open, shipped]}
  price: {type: "decimal(10,2)", required: true, min: 0}
  quantity: {type: int, default: 1}
  ordered: {type: date, format: "%d/%m/%Y"}
  shipped: {type: date}
  total: {compute: price * quantity}
rules:
  - {name: ships_after_order, check: shipped >= ordered}
threshold: 0.7
