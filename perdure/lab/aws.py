"""The program that stands in for AWS: moto's server, with one gap filled."""

if __name__ == "__main__":
    from moto.elb.models import LoadBalancer
    from moto.server import main

    # An alias record needs the hosted zone of its classic load balancer, which moto omits. This is us-east-1's.
    LoadBalancer.canonical_hosted_zone_name_id = "Z35SXDOTRQ7X7K"  # type: ignore[attr-defined]
    main()
