create table stores (id integer primary key, city text);
insert into stores values (1, 'Ghent'), (2, 'Porto');

create table sales (id integer, store integer, sold date, amount text);
insert into sales values
  (1, 1, '2027-01-03', '19.90'),
  (2, 1, '2027-01-03', '5.05'),
  (3, 2, '2027-01-03', '120.00'),
  (4, 2, '2027-01-03', 'void'),
  (5, 2, '2027-01-03', '0.10'),
  (6, 1, '2027-01-04', '-3.00');
